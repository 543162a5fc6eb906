// Internal. Whole files. Reading and writing throw a UsageError that names the file and the cause.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace rankcheck::harness {

std::string read_file(const std::filesystem::path& path, size_t max_bytes);

// The file appears whole or not at all. Missing folders are made.
void write_file(const std::filesystem::path& path, std::string_view content);

// For a folder of our own, whatever modes a subject has left in it. It follows no link.
void remove_tree(const std::filesystem::path& path);

}  // namespace rankcheck::harness
