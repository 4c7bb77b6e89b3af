// Reads the messages of an MCAP file in the order in which they lie. It trusts no length in the file, and its
// memory does not grow with a message or with the file.
#pragma once

#include <optional>
#include <span>
#include <stdexcept>
#include <vector>

#include "mcap/format.hpp"
#include "os/fd.hpp"

namespace shmctl::mcap {

/// The text completes "the file ...".
class Unreadable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Item {
  enum class Kind : std::uint8_t { channel, message, mark };

  Kind kind = Kind::channel;
  const Channel* channel = nullptr;
  std::uint64_t time = 0;
  std::uint64_t mark = 0;
  std::vector<std::uint64_t> part_sizes{};
};

/// Its calls throw Unreadable, and std::system_error if a read fails.
class Reader {
 public:
  /// A regular file, of which it reads what is there now.
  explicit Reader(const shmbroker::os::Fd& file);

  /// Empty at the end. A message is whole, and its chunk has passed its checksum, if it has one and is whole.
  std::optional<Item> next();
  /// Each part of the last message in turn.
  void read_part(std::span<std::byte> bytes);

  // These are for the end.
  [[nodiscard]] bool is_cut_off() const { return is_cut_off_; }
  [[nodiscard]] const Notes& missed() const { return missed_; }

 private:
  class Fields;
  struct Known {
    Channel channel;
    Content content = Content::bytes;
  };

  /// At most the size of the buffer, within the file.
  std::string_view view(std::uint64_t offset, std::size_t size);
  void read_at(std::uint64_t offset, std::span<std::byte> bytes) const;
  Fields fields_at(std::uint64_t offset, std::uint64_t size);
  std::optional<Item> interpret(Op op, std::uint64_t body, std::uint64_t size);
  void enter_chunk(std::uint64_t body, std::uint64_t size);
  std::optional<Item> read_channel(Fields fields);
  Item read_message(std::uint64_t body, std::uint64_t size);
  void end_early();
  [[noreturn]] void throw_damaged(const std::string& what) const;

  const shmbroker::os::Fd& file_;
  std::uint64_t size_ = 0;
  std::string buffer_;
  std::uint64_t buffer_start_ = 0;
  std::uint64_t record_ = 0;  // where the current one starts
  std::uint64_t next_ = magic.size();
  std::uint64_t payload_ = 0;
  std::optional<std::uint64_t> chunk_end_;
  std::map<std::uint16_t, Known> channels_;
  std::uint64_t messages_ = 0;
  Notes missed_;
  bool is_ours_ = false;
  bool is_in_summary_ = false;
  bool has_ended_ = false;
  bool is_cut_off_ = false;
};

}  // namespace shmctl::mcap
