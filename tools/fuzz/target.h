// Internal. What libFuzzer calls. A target may refuse its input, but only with a clear error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

// Each *_main.cc file here defines it.
void fuzz(std::string_view input);

// NOLINTNEXTLINE(misc-definitions-in-headers): each program includes this once.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
