// Enough of CUDA to run a grid-stride kernel on the host. It goes before the kernel's source.
#include <math.h>
#include <stdio.h>
#include <string.h>

#define __global__
#define __device__

static struct { unsigned int x; } blockIdx, threadIdx, blockDim = {7}, gridDim = {3};

template <class To, class From> To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}
inline unsigned int __float_as_uint(float value) { return same_bits<unsigned int>(value); }
inline float __uint_as_float(unsigned int bits) { return same_bits<float>(bits); }
inline float half_to_float(unsigned short bits) { return same_bits<_Float16>(bits); }
inline unsigned short float_to_half(float x) { return same_bits<unsigned short>((_Float16)x); }

// For each writable array: its bytes, and the thread that has touched each element.
struct Region { const char *low, *high; unsigned char* owners; };
static Region* regions;

template <class Element> void claim(const Element*) {}
template <class Element> void claim(Element* element) {
  const char* address = (const char*)element;
  Region* region = regions;
  while (address < region->low || address >= region->high) region++;
  unsigned char& owner = region->owners[(address - region->low) / sizeof(Element)];
  unsigned char thread = 1 + blockIdx.x * blockDim.x + threadIdx.x;
  if (owner && owner != thread) throw "two threads touch one element of a writable array";
  owner = thread;
}

template <class Array, int RANK> void check_access(Array& array, const long long (&index)[RANK]) {
  long long offset = 0;
  for (int axis = 0; axis < RANK; axis++) {
    if (index[axis] < 0 || index[axis] >= array.shape[axis]) throw "an index is out of range";
    offset += index[axis] * array.strides[axis];
  }
  claim(array.data + offset);
}
#define CHECK_ACCESS check_access
