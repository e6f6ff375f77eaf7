"""Writes core/formats.json, the uncompressed formats of images, from `vulkan-object`.

./run python tools/format_table.py
"""

from __future__ import annotations

import json
import re
from pathlib import Path

from vulkan_object import get_vulkan_object

TARGET = Path(__file__).parents[1] / "src/gcrun/core/formats.json"
# Colour, or depth alone. A name tells all about its format's bits.
WANTED = re.compile(r"VK_FORMAT_((?:[RGBADE]\d+)+_(?:[US][A-Z]+)(?:_PACK\d+)?)")


def generate() -> str:
    """Each row has Vulkan's name and number, and SPIR-V's name if it has one."""
    vk = get_vulkan_object()
    rows = [
        [match[1], field.value, vk.formats[field.name].spirvImageFormat]
        for field in vk.enums["VkFormat"].fields
        if (match := WANTED.fullmatch(field.name))
    ]
    note = f'"generated": "by tools/format_table.py from Vulkan {vk.headerVersionComplete}"'
    return f'{{\n{note},\n"formats": [\n' + ",\n".join(map(json.dumps, rows)) + "\n]\n}\n"


if __name__ == "__main__":
    TARGET.write_text(generate())
