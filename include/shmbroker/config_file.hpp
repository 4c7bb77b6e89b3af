// Configuration files as the library reads them, for kits and programs that want to match. Thread-safe.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include <shmbroker/export.hpp>

namespace shmbroker {

/// Strict JSON from a file of up to 16 MiB in UTF-8 or UTF-16, which may have comments and trailing commas.
/// Throws Errc::invalid_argument, also for a key that is given twice. The text names the file.
SHMBROKER_API std::string read_config_file(const std::string& path);

/// The channel in shared memory where the ends meet that a configuration gives that address, such as
/// "tcp://*:5555". Throws Errc::invalid_argument for a bad address, or one of another machine.
SHMBROKER_API std::string channel_at(std::string_view address);

/// For an error about an unknown word: `did you mean "x"?`, or the list of choices if none is near.
SHMBROKER_API std::string suggest(std::string_view typed, std::span<const std::string_view> choices);

}  // namespace shmbroker
