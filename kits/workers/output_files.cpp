#include "workers/output_files.hpp"

#include <fcntl.h>

#include <filesystem>

#include <shmbroker/text.hpp>

namespace shmbroker::workers::detail {
namespace {

constexpr std::size_t buffer_size = 1U << 16U;

}  // namespace

std::string OutputFiles::name_of(std::uint64_t number) const {
  std::filesystem::path path = plan_.output;
  std::string middle = worker_ ? ".w" + std::to_string(*worker_) : "";
  if (const std::string digits = std::to_string(number); plan_.is_sequenced())
    middle += "." + std::string(6 - std::min<std::size_t>(digits.size(), 6), '0') + digits;
  return path.replace_filename(path.stem().string() + middle + path.extension().string());
}

void OutputFiles::fail(const std::string& action) const {
  const bool is_full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
  fail_system("cannot " + action + " " + quote(partial_name_of(position_.number)),
              is_full ? "make room, or choose another output" : "check its folder");
}

OutputFiles::OutputFiles(const Plan& plan, std::optional<std::size_t> worker, FilePosition position)
    : plan_(plan), worker_(worker), position_(position) {
  // A worker may have renamed its file, and died before it could note that.
  std::error_code missing;
  if (position_.events != 0 && !std::filesystem::exists(partial_name_of(position_.number), missing) &&
      std::filesystem::file_size(name_of(position_.number), missing) == position_.bytes)
    position_ = {position_.number + 1};
}

void OutputFiles::resume() {
  if (position_.events == 0) return;
  std::error_code missing;
  if (std::filesystem::file_size(partial_name_of(position_.number), missing) < position_.bytes || missing)
    throw Error(Errc::system,
                quote(partial_name_of(position_.number)) + " was removed or cut during the run");
  open();
}

void OutputFiles::open() {
  file_ = OwnedFd(::open(partial_name_of(position_.number).c_str(),
                         O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0666));
  if (!file_ || ::ftruncate(file_.get(), static_cast<off_t>(position_.bytes)) != 0) fail("create");
}

void OutputFiles::write(std::string_view result, std::uint64_t key) {
  if (position_.events != 0 && (position_.events == plan_.events_per_file || key != position_.key)) close();
  if (!file_) open();
  if (buffer_.size() + result.size() > buffer_size) flush();
  if (result.size() > buffer_size)
    put(result);
  else
    buffer_ += result;
  position_ = {position_.number, position_.events + 1, position_.bytes + result.size(), key};
}

void OutputFiles::put(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(file_.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail("write");
    bytes.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(written, 0)));
  }
}

void OutputFiles::flush() {
  put(buffer_);
  buffer_.clear();
}

void OutputFiles::close() {
  flush();
  if (::fdatasync(file_.get()) != 0 || ::close(file_.release()) != 0) fail("write");
  if (::rename(partial_name_of(position_.number).c_str(), name_of(position_.number).c_str()) != 0)
    fail("rename");
  position_ = {position_.number + 1};
}

void OutputFiles::finish() {
  if (!file_ && position_.number == 0 && !plan_.is_sequenced()) open();
  if (file_) close();
}

void OutputFiles::abandon() const { ::unlink(partial_name_of(position_.number).c_str()); }

std::vector<std::string> OutputFiles::whole_files() const {
  std::vector<std::string> names;
  for (std::uint64_t number = 0; number < position_.number; ++number) names.push_back(name_of(number));
  return names;
}

}  // namespace shmbroker::workers::detail
