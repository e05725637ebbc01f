import kitlib as kl


def under(coordinates):
    return lambda x, size, method="bilinear": kl.resize(x, size, method, coordinates)


WRONG = {
    "resize/by-hand": [
        ([20, 40, 60, 60], "That is `asymmetric`"),
        ([20, 33.3, 46.7, 60], "That is `align_corners`"),
    ],
    "resize/nearest": [
        (under("asymmetric"), "coordinates-asymmetric"),
        (under("align_corners"), "coordinates-align-corners"),
    ],
    "resize/doubling-backward": [
        (lambda upstream, x, size: upstream[:, 1::2, 1::2], "duplicates-overwritten"),
        (lambda upstream, x, size: kl.avg_pool2d(upstream, 2, 2), "upstream"),
    ],
    "resize/bilinear": [
        (under("asymmetric"), "coordinates-asymmetric"),
        (under("align_corners"), "coordinates-align-corners"),
    ],
}
