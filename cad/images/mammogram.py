from cad.images.frame import breast_frame


def mammogram_frame(scan, boxes=()):
    return breast_frame(scan.pixels, boxes)
