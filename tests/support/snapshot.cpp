#include "support/snapshot.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <iomanip>

#include "os/memfd.hpp"
#include "os/socket.hpp"

namespace testing {
namespace {

namespace os = shmbroker::os;

void save_content(const os::Fd& file, std::ostream& out) {
  constexpr off_t line_size = 64;
  for (off_t at = 0; (at = ::lseek(file.get(), at, SEEK_DATA)) >= 0;) {
    for (const off_t end = ::lseek(file.get(), at, SEEK_HOLE); at < end; at += line_size) {
      std::array<unsigned char, line_size> bytes{};
      auto size =
          static_cast<std::size_t>(os::check(::pread(file.get(), bytes.data(), bytes.size(), at), "read"));
      while (size != 0 && bytes.at(size - 1) == 0) --size;
      if (size == 0) continue;
      out << std::hex << std::setfill('0') << at << ' ';
      for (std::size_t i = 0; i < size; ++i) out << std::setw(2) << unsigned{bytes.at(i)};
      out << std::dec << '\n';
    }
  }
}

void load_line(const os::Fd& file, const std::string& offset, const std::string& hex) {
  std::string bytes;
  for (std::size_t i = 0; i < hex.size(); i += 2)
    bytes += static_cast<char>(std::stoi(hex.substr(i, 2), nullptr, 16));
  os::check(::pwrite(file.get(), bytes.data(), bytes.size(), std::stol(offset, nullptr, 16)), "write");
}

}  // namespace

void save_snapshot(const StoredFds& fds, const std::string& path) {
  std::ofstream out(path);
  for (const auto& [name, fd] : fds) {
    struct stat status {};
    os::check(::fstat(fd.get(), &status), "examine a descriptor");
    if (S_ISSOCK(status.st_mode)) {
      out << "socket " << name << '\n';
    } else {
      out << "file " << name << ' ' << status.st_size << '\n';
      save_content(fd, out);
    }
  }
  if (!out.flush()) throw std::runtime_error("cannot write " + path);
}

StoredFds load_snapshot(const std::string& path) {
  std::ifstream in(path);
  if (!in) throw std::runtime_error("cannot read " + path);
  StoredFds fds;
  os::SocketPair pair;
  std::string file;
  for (std::string first, second; in >> first >> second;) {
    if (first == "socket") {
      if (!pair.second) pair = os::stream_pair();
      fds[second] = std::move(pair.first ? pair.first : pair.second);
    } else if (first == "file") {
      std::uint64_t size = 0;
      in >> size;
      file = second;
      fds[file] = os::create_memfd("snapshot", size);
    } else {
      load_line(fds.at(file), first, second);
    }
  }
  return fds;
}

}  // namespace testing
