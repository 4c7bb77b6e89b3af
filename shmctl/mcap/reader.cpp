#include "mcap/reader.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include <shmbroker/text.hpp>

#include "mcap/checksum.hpp"

namespace shmctl::mcap {
namespace {

namespace os = shmbroker::os;

/// Also the most that a record other than a message or a chunk is read of.
constexpr std::size_t buffer_size = std::size_t{1} << 20U;
constexpr std::size_t most_channel_bytes = 65536;
constexpr std::uint32_t most_parts = 1U << 20U;
constexpr std::uint64_t footer_fields = 20;

}  // namespace

/// The fields of one record, front to back.
class Reader::Fields {
 public:
  Fields(const Reader& reader, std::string_view bytes) : reader_(reader), bytes_(bytes) {}

  template <class Number>
  Number number() {
    Number value = 0;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }
  std::string_view text() { return take(number<std::uint32_t>()); }
  /// Those that are ours, or all.
  Notes notes(std::string_view prefix) {
    Notes notes;
    for (Fields pairs(reader_, text()); !pairs.bytes_.empty();) {
      const std::string_view key = pairs.text();
      const std::string_view value = pairs.text();
      if (key.starts_with(prefix)) notes.emplace(key, value);
    }
    return notes;
  }
  std::string_view take(std::size_t size) {
    if (size > bytes_.size()) reader_.throw_damaged("a field is longer than its record");
    return std::exchange(bytes_, bytes_.substr(size)).substr(0, size);
  }

 private:
  const Reader& reader_;
  std::string_view bytes_;
};

Reader::Reader(const os::Fd& file) : file_(file) {
  struct stat status {};
  os::check(::fstat(file.get(), &status), "read");
  if (!S_ISREG(status.st_mode)) throw Unreadable("is no regular file; name a recording on a disk");
  size_ = static_cast<std::uint64_t>(status.st_size);
  if (size_ == 0) throw Unreadable("is empty; record again");
  if (!magic.starts_with(view(0, std::min<std::uint64_t>(size_, magic.size()))))
    throw Unreadable(
        "is no MCAP file; name one that `shmctl record` has made, and unpack it if it is in an archive");
}

std::optional<Item> Reader::next() {
  while (!has_ended_) {
    if (chunk_end_ == next_) chunk_end_.reset();
    record_ = next_;
    if (next_ + record_prefix > size_) {
      end_early();
      break;
    }
    Fields prefix = fields_at(next_, record_prefix);
    const auto op = static_cast<Op>(prefix.number<std::uint8_t>());
    const auto size = prefix.number<std::uint64_t>();
    const std::uint64_t body = next_ + record_prefix;
    if (op == Op{0} || (next_ == magic.size() && op != Op::header)) throw_damaged("no record starts there");
    if (size > std::uint64_t{1} << 62U || (chunk_end_ && body + size > *chunk_end_))
      throw_damaged("a record has an impossible length");
    next_ = body + size;
    if (op == Op::chunk) {
      enter_chunk(body, size);
    } else if (next_ > size_) {
      end_early();
    } else if (std::optional<Item> item = interpret(op, body, size)) {
      return item;
    }
  }
  return std::nullopt;
}

std::optional<Item> Reader::interpret(Op op, std::uint64_t body, std::uint64_t size) {
  if (op == Op::header) {
    Fields fields = fields_at(body, size);
    fields.text();
    is_ours_ = fields.text().starts_with("shmbroker ");
  }
  // Other programs write records that mean nothing to us.
  if (is_ours_ && std::ranges::count(every_op, op) == 0) throw_damaged("a record is of an unknown kind");
  if (op == Op::message) return read_message(body, size);
  if (op == Op::channel && !is_in_summary_) return read_channel(fields_at(body, size));
  if (op == Op::data_end) is_in_summary_ = true;
  if (op == Op::metadata && size <= buffer_size) {
    if (Fields fields = fields_at(body, size); fields.text() == missed_name) missed_ = fields.notes("");
  }
  if (op == Op::statistics) {
    if (const auto count = fields_at(body, size).number<std::uint64_t>(); count > messages_)
      throw_damaged("its summary counts " + std::to_string(count) + " messages, and it has " +
                    std::to_string(messages_));
  }
  if (op == Op::footer) {
    const std::string_view end = view(next_, std::min<std::uint64_t>(size_ - next_, magic.size()));
    if (size < footer_fields || chunk_end_ || !magic.starts_with(end)) throw_damaged("its end is wrong");
    if (size_ - next_ > magic.size()) throw_damaged("more follows its end, as when two files are joined");
    has_ended_ = true;
    is_cut_off_ = end != magic;
  }
  return std::nullopt;
}

void Reader::enter_chunk(std::uint64_t body, std::uint64_t size) {
  if (chunk_end_) throw_damaged("a chunk lies in a chunk");
  const bool is_whole = body + size <= size_;
  if (!is_whole && size_ - body < chunk_fields + 8) return end_early();
  Fields fields = fields_at(body, std::min({size, size_ - body, std::uint64_t{256}}));
  fields.take(16);
  const auto unpacked_size = fields.number<std::uint64_t>();
  const auto checksum = fields.number<std::uint32_t>();
  if (const std::string_view compression = fields.text(); !compression.empty()) {
    if (compression.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789") != std::string_view::npos)
      throw_damaged("a chunk names an impossible compression");
    throw Unreadable("has the compression " + shmbroker::quote(compression) +
                     ", which shmctl does not read; make a copy with `mcap compress --compression none`");
  }
  const auto records = fields.number<std::uint64_t>();
  if (records != unpacked_size || records != size - chunk_fields)
    throw_damaged("the lengths of a chunk differ");
  next_ = body + chunk_fields;
  chunk_end_ = body + size;
  if (!is_whole || checksum == 0) return;
  std::uint32_t sum = 0;
  for (std::uint64_t at = next_; at < body + size; at += buffer_size)
    sum = with_checksum_of(sum, view(at, std::min<std::uint64_t>(body + size - at, buffer_size)));
  if (sum != checksum) throw_damaged("a chunk fails its checksum");
}

std::optional<Item> Reader::read_channel(Fields fields) {
  const auto id = fields.number<std::uint16_t>();
  fields.take(2);
  std::string_view topic = fields.text();
  const std::string_view encoding = fields.text();
  Content content = encoding == parts_encoding ? Content::parts : Content::bytes;
  if (encoding == mark_encoding && topic.ends_with(marks_suffix)) {
    content = Content::mark;
    topic.remove_suffix(marks_suffix.size());
  }
  Notes notes = fields.notes("shmbroker.");
  std::size_t size = topic.size();
  for (const auto& [key, value] : notes) size += key.size() + value.size();
  if (size > most_channel_bytes) throw_damaged("the description of a channel is too long");
  const auto [place, is_new] =
      channels_.try_emplace(id, Known{{std::string(topic), std::move(notes)}, content});
  return is_new ? std::optional(Item{.channel = &place->second.channel}) : std::nullopt;
}

Item Reader::read_message(std::uint64_t body, std::uint64_t size) {
  Fields fields = fields_at(body, std::min(size, message_fields + 8));
  const auto known = channels_.find(fields.number<std::uint16_t>());
  if (known == channels_.end()) throw_damaged("a message names no channel");
  fields.take(4);
  Item item{Item::Kind::message, &known->second.channel, fields.number<std::uint64_t>()};
  fields.take(8);
  ++messages_;
  payload_ = body + message_fields;
  if (known->second.content == Content::mark) {
    item.kind = Item::Kind::mark;
    item.mark = fields.number<std::uint64_t>();
  } else if (known->second.content == Content::bytes) {
    item.part_sizes = {size - message_fields};
  } else {
    const auto count = fields.number<std::uint32_t>();
    payload_ += sizeof count + std::uint64_t{count} * 8;
    if (count == 0 || count > most_parts || payload_ > next_)
      throw_damaged("a message has an impossible count of parts");
    std::uint64_t left = next_ - payload_;
    while (item.part_sizes.size() < count) {
      const auto part = fields_at(payload_ - (count - item.part_sizes.size()) * 8, 8).number<std::uint64_t>();
      item.part_sizes.push_back(part);
      if (part > left || (item.part_sizes.size() == count && part != left))
        throw_damaged("the parts of a message do not add up to it");
      left -= part;
    }
  }
  return item;
}

void Reader::read_part(std::span<std::byte> bytes) {
  const std::uint64_t start = std::exchange(payload_, payload_ + bytes.size());
  if (bytes.size() >= buffer_size / 4) return read_at(start, bytes);
  std::ranges::copy(std::as_bytes(std::span(view(start, bytes.size()))), bytes.begin());
}

/// A file that ends as a whole one does was not cut off, so a length in it is wrong.
void Reader::end_early() {
  if (size_ >= 2 * magic.size() && view(size_ - magic.size(), magic.size()) == magic)
    throw_damaged("a record is longer than the file");
  has_ended_ = is_cut_off_ = true;
}

Reader::Fields Reader::fields_at(std::uint64_t offset, std::uint64_t size) {
  return {*this, view(offset, std::min<std::uint64_t>(size, buffer_size))};
}

std::string_view Reader::view(std::uint64_t offset, std::size_t size) {
  if (offset < buffer_start_ || offset + size > buffer_start_ + buffer_.size()) {
    buffer_.resize(std::min<std::uint64_t>(size_ - offset, buffer_size));
    buffer_start_ = offset;
    read_at(offset, std::as_writable_bytes(std::span(buffer_)));
  }
  return std::string_view(buffer_).substr(offset - buffer_start_, size);
}

void Reader::read_at(std::uint64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const auto got = static_cast<std::size_t>(
        os::check(os::restarting([&] {
                    return ::pread(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
                  }),
                  "read"));
    if (got == 0) throw Unreadable("has shrunk while it was read; replay a copy");
    bytes = bytes.subspan(got);
    offset += got;
  }
}

void Reader::throw_damaged(const std::string& what) const {
  throw Unreadable("is damaged at byte " + std::to_string(record_) + ": " + what +
                   "; copy it again from its source");
}

}  // namespace shmctl::mcap
