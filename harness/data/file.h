// Internal. Whole-file input and output. Both throw a UsageError that names the file and the cause.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace rankcheck::harness {

std::string read_file(const std::filesystem::path& path, size_t max_bytes);

// The file appears whole or not at all. Missing folders are made.
void write_file(const std::filesystem::path& path, std::string_view content);

}  // namespace rankcheck::harness
