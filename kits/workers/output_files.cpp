#include "workers/output_files.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>

#include <shmbroker/text.hpp>

namespace shmbroker::workers::detail {
namespace {

constexpr std::size_t buffer_size = 1U << 16U;

/// False if another run has that file, or has just given it its final name. Some file systems have no locks.
bool lock_file(const os::Fd& file, const std::string& name) {
  struct stat opened {};
  struct stat named {};
  return (::flock(file.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) &&
         ::fstat(file.get(), &opened) == 0 && ::lstat(name.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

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
  const std::string name = partial_name_of(position_.number);
  os::Fd file(::open(name.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0666));
  if (!file) fail("create");
  if (!lock_file(file, name))
    throw Error(Errc::conflict,
                "another run writes " + quote(name) + "; wait for it, or choose another output");
  file_ = std::move(file);
  if (::ftruncate(file_.get(), static_cast<off_t>(position_.bytes)) != 0) fail("create");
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
  // A worker's file stays open until the event is committed, since its replacement may have to cut it.
  if (!worker_ && position_.events == plan_.events_per_file) close();
}

void OutputFiles::put(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = os::restarting([&] { return ::write(file_.get(), bytes.data(), bytes.size()); });
    if (written < 0) fail("write");
    bytes.remove_prefix(static_cast<std::size_t>(written));
  }
}

void OutputFiles::flush() {
  put(buffer_);
  buffer_.clear();
}

void OutputFiles::close() {
  flush();
  if (::fdatasync(file_.get()) != 0) fail("write");
  if (::rename(partial_name_of(position_.number).c_str(), name_of(position_.number).c_str()) != 0)
    fail("rename");
  file_ = os::Fd();
  position_ = {position_.number + 1};
}

void OutputFiles::finish() {
  if (!file_ && position_.number == 0 && !plan_.is_sequenced()) open();
  if (file_) close();
}

void OutputFiles::abandon() const {
  const std::string name = partial_name_of(position_.number);
  const os::Fd file(::open(name.c_str(), O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  if (file_ || (file && lock_file(file, name))) ::unlink(name.c_str());
}

bool OutputFiles::may_replace(const Plan& plan, const std::filesystem::path& file) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const fs::path output = fs::absolute(plan.output, ignored);
  const fs::path other = fs::canonical(file, ignored);
  std::string name = other.filename();
  if (name.ends_with(".partial")) name.resize(name.rfind('.'));
  const std::string stem = output.stem();
  const std::string extension = output.extension();
  if (!fs::equivalent(other.parent_path(), output.parent_path(), ignored) || !name.starts_with(stem) ||
      !name.substr(stem.size()).ends_with(extension))
    return false;
  std::string_view middle =
      std::string_view(name).substr(stem.size(), name.size() - stem.size() - extension.size());
  const auto take_number = [&](std::string_view mark, std::size_t least_digits) {
    if (!middle.starts_with(mark)) return false;
    const std::size_t end = std::min(middle.find_first_not_of("0123456789", mark.size()), middle.size());
    middle.remove_prefix(end);
    return end >= mark.size() + least_digits;
  };
  return (!plan.output_per_worker || take_number(".w", 1)) && (!plan.is_sequenced() || take_number(".", 6)) &&
         middle.empty();
}

std::vector<std::string> OutputFiles::whole_files() const {
  std::vector<std::string> names;
  for (std::uint64_t number = 0; number < position_.number; ++number) names.push_back(name_of(number));
  return names;
}

}  // namespace shmbroker::workers::detail
