// Encodes a picture as PNG with stb, and decodes it again.
// call: KEEP(png_round_trip(ANY(uint8_t, width * height), width, height))
// large: width=64 height=48
// small: width=9 height=7
// least: width=1 height=1
// most: width=20 height=20
#include "stb_round_trip.h"

uint32_t png_round_trip(const uint8_t *noise, int width, int height) {
  unsigned char *picture = paint(noise, width, height);
  stbi_write_png_to_func(append, 0, width, height, 3, picture, 3 * width);
  return decode_and_hash();
}
