// Text as the library reads and writes it, for programs that want to match. Thread-safe.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <shmbroker/export.hpp>

namespace shmbroker {

/// Reads "4096", "4M", "4 mb", "4MiB" or "1.5GiB". Every unit is a power of 1024, in any case.
/// Throws Errc::invalid_argument.
SHMBROKER_API std::uint64_t parse_size(std::string_view text);

/// Writes "512 B", "4 MiB" or "10.24 GiB".
SHMBROKER_API std::string format_size(std::uint64_t bytes);

/// Puts `text` in double quotes, and escapes what a terminal would act on.
SHMBROKER_API std::string quote(std::string_view text);

/// The library's version, such as "1.0.0".
SHMBROKER_API std::string_view version() noexcept;

}  // namespace shmbroker
