// Writes a recording front to back, so that any part of it from the start is one that can be replayed.
// Small messages gather in a chunk. A large one is a chunk by itself, and goes straight from where it lies.
#pragma once

#include <span>
#include <vector>

#include <shmbroker/message.hpp>

#include "mcap/format.hpp"
#include "os/fd.hpp"

namespace shmctl::mcap {

/// Its calls throw std::system_error if a write fails.
class Writer {
 public:
  /// `is_own`: it is a regular file that the caller has made, so a checksum can be filled in afterwards.
  Writer(shmbroker::os::Fd file, bool is_own);

  /// A channel is written with the first that is added to it. `time` is in nanoseconds since 1970.
  void add_channel(const Channel& channel) { id_of(channel, Content::bytes); }
  void add_message(const Channel& channel, std::uint32_t sequence, std::uint64_t time,
                   const shmbroker::Message& message);
  void add_mark(const Channel& channel, std::uint64_t time, std::uint64_t number);
  void note_missed(const Notes& counts);

  /// Hands what has gathered to the kernel.
  void flush();
  void finish();

  [[nodiscard]] std::uint64_t size() const { return size_; }

 private:
  std::uint16_t id_of(const Channel& channel, Content content);
  /// The start of a message record.
  std::string begin_message(std::uint16_t channel, std::uint32_t sequence, std::uint64_t time,
                            std::uint64_t size);
  void write_large(const std::string& start, std::uint64_t time, const shmbroker::Message& message);
  void write(std::string_view bytes);

  shmbroker::os::Fd file_;
  bool is_own_;
  std::uint64_t size_ = 0;
  std::map<std::pair<std::string, Content>, std::uint16_t> ids_;
  std::string chunk_;  // its records

  struct Span {
    std::uint64_t first = UINT64_MAX;
    std::uint64_t last = 0;
  };
  Span chunk_times_;

  // For the summary.
  Span times_;
  std::string channel_records_;
  std::map<std::uint16_t, std::uint64_t> counts_;
  std::uint32_t chunks_ = 0;
  std::uint32_t notes_ = 0;
  std::string last_note_index_;
};

}  // namespace shmctl::mcap
