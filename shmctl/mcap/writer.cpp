#include "mcap/writer.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <future>

#include <shmbroker/text.hpp>

#include "mcap/checksum.hpp"

namespace shmctl::mcap {
namespace {

namespace os = shmbroker::os;

constexpr std::size_t chunk_size = std::size_t{1} << 20U;
constexpr std::size_t least_large = std::size_t{256} << 10U;
constexpr std::size_t least_for_thread = std::size_t{1} << 20U;
constexpr std::uint64_t checksum_in_chunk = record_prefix + 24;

template <std::unsigned_integral Number>
std::string encoded(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string encoded(std::string_view text) {
  return encoded(static_cast<std::uint32_t>(text.size())).append(text);
}

std::string encoded(const Notes& notes) {
  std::string pairs;
  for (const auto& [key, value] : notes) pairs += encoded(key) + encoded(value);
  return encoded(pairs);
}

/// `more` bytes of the record follow those fields.
template <class... Fields>
std::string record_start(Op op, std::uint64_t more, const Fields&... fields) {
  const std::string body = (encoded(fields) + ...);
  return static_cast<char>(op) + encoded(std::uint64_t{body.size() + more}) + body;
}

template <class... Fields>
std::string record_of(Op op, const Fields&... fields) {
  return record_start(op, 0, fields...);
}

std::string chunk_start(std::uint64_t first, std::uint64_t last, std::uint64_t size, std::uint32_t checksum) {
  return record_start(Op::chunk, size, std::min(first, last), last, size, checksum, "", size);
}

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace

Writer::Writer(os::Fd file, bool is_own) : file_(std::move(file)), is_own_(is_own) {
  write(std::string(magic) + record_of(Op::header, "", "shmbroker " + std::string(shmbroker::version())));
}

std::uint16_t Writer::id_of(const Channel& channel, Content content) {
  const auto [place, is_new] =
      ids_.try_emplace({channel.name, content}, static_cast<std::uint16_t>(ids_.size() + 1));
  if (!is_new) return place->second;
  std::string_view encoding = "application/octet-stream";
  if (content != Content::bytes) encoding = content == Content::parts ? parts_encoding : mark_encoding;
  const std::string topic = channel.name + std::string(content == Content::mark ? marks_suffix : "");
  const std::string record =
      record_of(Op::channel, place->second, std::uint16_t{0}, topic, encoding, channel.notes);
  chunk_ += record;
  channel_records_ += record;
  return place->second;
}

std::string Writer::begin_message(std::uint16_t channel, std::uint32_t sequence, std::uint64_t time,
                                  std::uint64_t size) {
  ++counts_[channel];
  for (Span* span : {&chunk_times_, &times_})
    *span = {std::min(span->first, time), std::max(span->last, time)};
  return record_start(Op::message, size, channel, sequence, time, time);
}

void Writer::add_message(const Channel& channel, std::uint32_t sequence, std::uint64_t time,
                         const shmbroker::Message& message) {
  std::string sizes;
  if (message.part_count() > 1) {
    sizes = encoded(static_cast<std::uint32_t>(message.part_count()));
    for (const auto part : message.parts()) sizes += encoded(std::uint64_t{part.size()});
  }
  const std::uint16_t id = id_of(channel, sizes.empty() ? Content::bytes : Content::parts);
  const bool is_large = message.total_size() >= least_large;
  if (is_large) flush();
  const std::string start = begin_message(id, sequence, time, sizes.size() + message.total_size()) + sizes;
  if (is_large) return write_large(start, time, message);
  chunk_ += start;
  for (const auto part : message.parts()) chunk_ += as_text(part);
  if (chunk_.size() >= chunk_size) flush();
}

/// Where that pays, another thread makes the checksum during the write.
void Writer::write_large(const std::string& start, std::uint64_t time, const shmbroker::Message& message) {
  std::vector<std::string_view> pieces{start};
  for (const auto part : message.parts()) pieces.push_back(as_text(part));
  std::future<std::uint32_t> checksum =
      std::async(message.total_size() < least_for_thread ? std::launch::deferred
                                                         : std::launch::async | std::launch::deferred,
                 [&pieces] {
                   std::uint32_t sum = 0;
                   for (const std::string_view piece : pieces) sum = with_checksum_of(sum, piece);
                   return sum;
                 });
  const auto place = static_cast<off_t>(size_ + checksum_in_chunk);
  // 0 stands for no checksum, which is what a kill before the end leaves.
  std::string gathered =
      chunk_start(time, time, start.size() + message.total_size(), is_own_ ? 0 : checksum.get());
  // It saves ext4 a reservation for each block, a quarter of the time. If it fails, the write says why.
  if (is_own_) {
    ::fallocate(file_.get(), FALLOC_FL_KEEP_SIZE, static_cast<off_t>(size_),
                static_cast<off_t>(gathered.size() + start.size() + message.total_size()));
  }
  for (const std::string_view piece : pieces) {
    const bool is_small = piece.size() < least_large / 16;
    if (is_small) gathered += piece;
    if (!is_small || gathered.size() >= chunk_size) write(std::exchange(gathered, {}));
    if (!is_small) write(piece);
  }
  write(gathered);
  if (is_own_) {
    const std::uint32_t sum = checksum.get();
    os::check(os::restarting([&] { return ::pwrite(file_.get(), &sum, sizeof sum, place); }), "write");
  }
  ++chunks_;
  chunk_times_ = {};
}

void Writer::add_mark(const Channel& channel, std::uint64_t time, std::uint64_t number) {
  const std::uint16_t id = id_of(channel, Content::mark);
  chunk_ += begin_message(id, 0, time, sizeof number) + encoded(number);
  if (chunk_.size() >= chunk_size) flush();
}

void Writer::note_missed(const Notes& counts) {
  flush();
  const std::string record = record_of(Op::metadata, missed_name, counts);
  last_note_index_ = record_of(Op::metadata_index, size_, std::uint64_t{record.size()}, missed_name);
  ++notes_;
  write(record);
}

void Writer::flush() {
  if (chunk_.empty()) return;
  chunk_.insert(
      0, chunk_start(chunk_times_.first, chunk_times_.last, chunk_.size(), with_checksum_of(0, chunk_)));
  write(chunk_);
  ++chunks_;
  chunk_.clear();
  chunk_times_ = {};
}

/// The summary has no index of the chunks, which would grow in memory for as long as the recording runs.
void Writer::finish() {
  flush();
  write(record_of(Op::data_end, std::uint32_t{0}));
  std::uint64_t messages = 0;
  std::string counts;
  for (const auto& [channel, count] : counts_) {
    messages += count;
    counts += encoded(channel) + encoded(count);
  }
  std::string summary =
      channel_records_ + last_note_index_ +
      record_of(Op::statistics, messages, std::uint16_t{0}, static_cast<std::uint32_t>(ids_.size()),
                std::uint32_t{0}, notes_, chunks_, std::min(times_.first, times_.last), times_.last, counts);
  summary += record_start(Op::footer, sizeof(std::uint32_t), size_, std::uint64_t{0});
  write(summary + encoded(with_checksum_of(0, summary)) + std::string(magic));
  // Network file systems report a full disk only here.
  os::check(::close(file_.release()), "write");
}

void Writer::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const auto put = static_cast<std::size_t>(
        os::check(os::restarting([&] { return ::write(file_.get(), bytes.data(), bytes.size()); }), "write"));
    bytes.remove_prefix(put);
    size_ += put;
  }
}

}  // namespace shmctl::mcap
