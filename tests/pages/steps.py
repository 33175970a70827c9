"""What a reader does with a page, and sees in it."""


def listed(page):
    return page.locator(".row .name").all_text_contents()


def opened(page):
    return page.inner_text("#details h2")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def drag(page, start, by, button="left", steps=1):
    page.mouse.move(*start)
    page.mouse.down(button=button)
    page.mouse.move(start[0] + by[0], start[1] + by[1], steps=steps)
    page.mouse.up(button=button)


def centre(locator):
    area = locator.bounding_box()
    return area["x"] + area["width"] / 2, area["y"] + area["height"] / 2
