// Compiled programs on disk. A cache never fails its caller: a bad entry is a miss.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

namespace ocl {

// Empty when the user has no home directory and names none.
std::filesystem::path cache_directory();

// In bytes. Beyond it, the programs that were used longest ago are removed.
uintmax_t cache_limit();

// `key` holds everything that the binary depends on.
std::optional<std::string> load_binary(const std::string& key);
void store_binary(const std::string& key, const std::string& binary);

// Waits until no other process has claimed the entry, and keeps them waiting while the result
// lives.
std::shared_ptr<void> claim_entry(const std::string& key);

// Drivers compile through files, and do not say when they could not write one. This is a sentence
// that names a folder of theirs without room, or else empty.
std::string lack_of_room(bool is_pocl);

}  // namespace ocl
