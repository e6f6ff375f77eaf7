"""VkRunner's script format, and Amber's dialect of it."""
