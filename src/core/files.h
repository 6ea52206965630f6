// Reading and writing whole files, with errors that name the file.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kernelry {

std::string read_file(const std::string& path, uintmax_t max_bytes = UINTMAX_MAX);

// Throws if the bytes are what a clone without Git LFS, or a failed download, leaves in a file's place.
void refuse_stand_in(std::string_view bytes, std::string_view wanted);

// Replaces the file only once all of it is written, so a failure loses nothing.
void write_file(const std::string& path, std::string_view bytes);

// With those above it. One that exists is left alone.
void make_folder(const std::string& path);

}  // namespace kernelry
