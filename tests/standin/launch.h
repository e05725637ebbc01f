// Describe a kernel's parameters, and run it. This goes after the kernel's source.

template <class Element> const char* dtype_name = "?";
template <> const char* dtype_name<float16> = "float16";
template <> const char* dtype_name<bfloat16> = "bfloat16";
template <> const char* dtype_name<float> = "float32";
template <> const char* dtype_name<double> = "float64";
template <> const char* dtype_name<signed char> = "int8";
template <> const char* dtype_name<short> = "int16";
template <> const char* dtype_name<int> = "int32";
template <> const char* dtype_name<long long> = "int64";
template <> const char* dtype_name<unsigned char> = "uint8";
template <> const char* dtype_name<unsigned short> = "uint16";
template <> const char* dtype_name<unsigned int> = "uint32";
template <> const char* dtype_name<unsigned long long> = "uint64";
template <> const char* dtype_name<bool> = "bool";

template <class Value> int describe(char* text, Value*) {
  if (__is_class(Value)) return snprintf(text, 40, "%d bytes;", (int)sizeof(Value));
  return snprintf(text, 40, "%s;", dtype_name<Value>);
}
template <class Element, int RANK> int describe(char* text, Array<Element, RANK>*) {
  return snprintf(text, 40, "%s[%d];", dtype_name<Element>, RANK);
}
template <class Element, int RANK> int describe(char* text, Array<const Element, RANK>*) {
  return snprintf(text, 40, "const %s[%d];", dtype_name<Element>, RANK);
}

template <class... Parameters> const char* parameters(void (*)(Parameters...)) {
  static char text[40 * sizeof...(Parameters)];
  char* end = text;
  ((end += describe(end, (Parameters*)0)), ...);
  return text;
}

template <class... Parameters> struct Call {
  Call(void (*kernel)(Parameters...), Parameters... values) {
    // The last thread runs first, so that relying on their order shows.
    for (blockIdx.x = gridDim.x; blockIdx.x-- > 0;)
      for (threadIdx.x = blockDim.x; threadIdx.x-- > 0;) kernel(values...);
  }
};

template <class... Parameters>
const char* launch(void (*kernel)(Parameters...), void** arguments, Region* writable) {
  regions = writable;
  try {
    Call<Parameters...>{kernel, *(Parameters*)*arguments++...};  // braces evaluate left to right
  } catch (const char* fault) {
    return fault;
  }
  return 0;
}

#define EXPORT(name)                                                          \
  extern "C" const char* parameters_##name() { return parameters(name); }     \
  extern "C" const char* launch_##name(void** arguments, Region* writable) {  \
    return launch(name, arguments, writable);                                 \
  }
