// A small file can hold a huge image. stb_image takes this as STBI_MAX_DIMENSIONS, and refuses before it decodes.
#pragma once

namespace dlc {

inline int longest_image_side = 16384;

} // namespace dlc
