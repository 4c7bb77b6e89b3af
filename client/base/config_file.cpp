#include "client/base/config_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include <shmbroker/config_file.hpp>

#include "client/base/errors.hpp"
#include "os/fd.hpp"
#include "proto/config_text.hpp"

namespace shmbroker {
namespace {

using proto::refuse;

constexpr std::size_t max_file_size = std::size_t{16} << 20U;

std::string read_file(const std::string& path) try {
  const os::Fd file(os::check(::open(path.c_str(), O_RDONLY | O_CLOEXEC), "open it"));
  std::string text;
  for (std::array<char, 16384> piece{}; text.size() <= max_file_size;) {
    const auto got =
        os::check(os::restarting([&] { return ::read(file.get(), piece.data(), piece.size()); }), "read it");
    if (got == 0) return text;
    text.append(piece.data(), static_cast<std::size_t>(got));
  }
  refuse(Errc::invalid_argument, "it is larger than ", proto::format_size(max_file_size),
         "; name the JSON file");
} catch (const std::system_error& error) {
  refuse(Errc::invalid_argument, error.what(), "; check the path and its permissions");
}

}  // namespace

nlohmann::json detail::load_config_json(const std::string& path, proto::KeyTest is_ignored) {
  return proto::parse_config_json(proto::to_plain_json(read_file(path)), is_ignored);
}

std::string read_config_file(const std::string& path) {
  return detail::about("the file " + proto::quote(path) + ": ",
                       [&] { return detail::load_config_json(path).dump(); });
}

std::string suggest(std::string_view typed, std::span<const std::string_view> choices) {
  return choices.empty() ? "leave it out" : proto::suggest(typed, choices);
}

}  // namespace shmbroker
