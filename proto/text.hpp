// The text of errors and log lines, and the rules for names and sizes that people type.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include <shmbroker/error.hpp>

namespace shmbroker::proto {

/// A failure with a code for programs and a text for people. The SDK turns it into an Error.
class Refusal : public std::runtime_error {
 public:
  Refusal(Errc errc, const std::string& text) : std::runtime_error(text), errc_(errc) {}
  [[nodiscard]] Errc errc() const noexcept { return errc_; }

 private:
  Errc errc_;
};

std::string format_size(std::uint64_t bytes);
/// As format_size, with the count of bytes added where rounding would hide it.
std::string format_exact_size(std::uint64_t bytes);
/// Throws Refusal.
std::uint64_t parse_size(std::string_view typed);

/// In double quotes, with control characters and invalid UTF-8 escaped.
std::string quote(std::string_view raw);

inline void append(std::string& out, std::string_view part) { out += part; }
void append(std::string& out, std::integral auto part) { out += std::to_string(part); }

/// Joins strings and integers.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::string out;
  (append(out, parts), ...);
  return out;
}

template <class... Parts>
[[noreturn]] void refuse(Errc errc, const Parts&... parts) {
  throw Refusal(errc, text(parts...));
}

constexpr std::size_t max_name_size = 255;

enum class NameOf : std::uint8_t { session, channel, client, region };
/// Throws Refusal.
void check_name(NameOf kind, std::string_view name);
/// A channel's type, if it has one. Throws Refusal.
void check_type(const std::optional<std::string>& type);
/// The nearest valid client name to whatever a program is called.
std::string to_client_name(std::string_view raw);

}  // namespace shmbroker::proto
