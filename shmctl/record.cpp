#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <set>

#include "mcap/writer.hpp"
#include "monitor/sample.hpp"
#include "progress.hpp"
#include "transfer.hpp"
#include "words.hpp"

namespace shmctl {
namespace {

using namespace shmbroker;
using namespace std::chrono_literals;
using os::Clock;

constexpr std::size_t recorder_backlog = 1024;
constexpr std::size_t most_unwritten = 64;
/// Each has three MCAP channels at most, whose ids have 16 bits.
constexpr std::size_t most_recorded_channels = 16384;

/// An older recording is never overwritten.
mcap::Writer open_recording(const std::string& file) {
  namespace fs = std::filesystem;
  if (file == "-" && ::isatty(STDOUT_FILENO) == 1)
    throw std::runtime_error("a recording would go to the terminal; give --out a file, or redirect it");
  if (file == "-") return {os::Fd(::dup(STDOUT_FILENO)), false};
  struct stat old {};
  const bool exists = ::stat(file.c_str(), &old) == 0;
  if (exists && S_ISREG(old.st_mode) && old.st_size != 0) {
    const std::string target = fs::canonical(file);
    std::size_t number = 1;
    while (fs::exists(target + "." + std::to_string(number))) ++number;
    const std::string aside = target + "." + std::to_string(number);
    if (::rename(target.c_str(), aside.c_str()) != 0)
      fail_with_errno("move the older " + quote(file) + " aside");
    std::cerr << "shmctl: the older " << quote(file) << " is now " << quote(aside) << '\n';
  }
  os::Fd fd(::open(file.c_str(), O_CREAT | O_WRONLY | O_CLOEXEC, 0666));
  if (!fd) fail_with_errno("write " + quote(file));
  return {std::move(fd), !exists || S_ISREG(old.st_mode)};
}

/// A message, or else a mark.
struct Arrival {
  Message message{};
  std::uint64_t mark = 0;
  Clock::time_point time{};
};

/// One channel that is recorded.
struct Track {
  mcap::Channel channel;
  Receiver in;
  std::vector<Arrival> unwritten{};  // marks, and then one message at most
  bool is_described = false;
  bool has_ended = false;
  std::uint64_t recorded = 0;
  std::uint64_t left_behind = 0;
};

class Recorder {
 public:
  Recorder(const RecordArguments& arguments, TransferSession& session)
      : arguments_(arguments), session_(session) {
    for (const std::string& name : std::set(arguments.channels.begin(), arguments.channels.end())) {
      tracks_.push_back({{name, {}},
                         session->receiver(name, {.lossy = !arguments.lossless,
                                                  .backlog = recorder_backlog,
                                                  .tap = true,
                                                  .marks = !arguments.omits_marks,
                                                  .await_channel = true,
                                                  .every = arguments.source.channel_options.every})});
      poller_.add(tracks_.back().in, 0);
    }
    const SessionInfo info = inspect();
    for (Track& track : tracks_) {
      const ChannelInfo& channel = *std::ranges::find(info.channels, track.channel.name, &ChannelInfo::name);
      if (channel.senders != 0) describe(track, info);
      track.has_ended = channel.senders == 0 && channel.retained_messages != 0 && !arguments.seconds;
      if (channel.senders == 0 && !track.has_ended)
        std::cerr << "shmctl: waiting for a sender on " << quote(channel.name) << '\n';
    }
  }

  void run(mcap::Writer& file) {
    if (arguments_.seconds) end_ = start_ + std::chrono::ceil<Clock::duration>(Seconds(*arguments_.seconds));
    progress_.start();
    while (recorded_ != arguments_.source.count) {
      const Clock::time_point now = Clock::now();
      if (is_signalled()) end_ = std::min(end_, now);
      Track* track = find_earliest();
      if (track == nullptr && now >= end_) track = find_last();
      if (track == nullptr && (now >= end_ || has_ended())) break;
      if (now >= next_note_) note_missed(file, false);
      if (track != nullptr) {
        write_next(*track, file);
      } else {
        file.flush();
        std::uint64_t tag = 0;
        static_cast<void>(poller_.try_wait({&tag, 1}, std::min<Clock::duration>(end_ - now, 1s)));
      }
    }
    for (Track& track : tracks_) {
      if (track.recorded == 0 && track.in.senders() + (track.has_ended ? 1 : 0) != 0)
        file.add_channel(described(track));
    }
    note_missed(file, true);
    for (Track& track : tracks_) track.in.close();
    file.finish();
    progress_.finish();
  }

  [[nodiscard]] std::uint64_t recorded() const { return recorded_; }
  [[nodiscard]] std::uint64_t missed() const { return missed_; }

 private:
  [[nodiscard]] SessionInfo inspect() const {
    const std::optional<std::string>& owner = arguments_.source.session_options.owner;
    return Node::connect().session(arguments_.source.session, owner.value_or(std::to_string(::geteuid())));
  }

  static void describe(Track& track, const SessionInfo& info) {
    const ChannelInfo& channel = *std::ranges::find(info.channels, track.channel.name, &ChannelInfo::name);
    track.channel.notes = {{mcap::pattern_key, name_of(channel.pattern)},
                           {mcap::retain_key, std::to_string(channel.retain)},
                           {mcap::senders_key, std::to_string(channel.expected_senders)}};
    if (channel.type) track.channel.notes[mcap::type_key] = *channel.type;
    track.is_described = true;
  }

  const mcap::Channel& described(Track& track) const {
    if (!track.is_described) describe(track, inspect());
    return track.channel;
  }

  [[nodiscard]] bool has_ended() const {
    return !arguments_.keep_going && std::ranges::all_of(tracks_, &Track::has_ended);
  }

  /// What was sent before the end still belongs to the recording, however late it is received.
  Track* find_earliest() {
    Track* earliest = nullptr;
    for (Track& track : tracks_) {
      while ((track.unwritten.empty() ||
              (!track.unwritten.back().message && track.unwritten.size() < most_unwritten)) &&
             fetch(track)) {
      }
      if (track.unwritten.empty()) continue;
      const Arrival& next = track.unwritten.front();
      if (next.time <= end_ && (earliest == nullptr || next.time < earliest->unwritten.front().time))
        earliest = &track;
    }
    return earliest;
  }

  /// The same after the daemon has caught up, since a mark waits for it. What is queued even then lies behind
  /// a mark that some sender has not set.
  Track* find_last() {
    const SessionInfo info = inspect();
    if (Track* const track = find_earliest()) return track;
    for (const EndpointInfo& tap : info.endpoints) {
      const auto track =
          std::ranges::find(tracks_, tap.channel, [](const Track& one) { return one.channel.name; });
      const auto client = std::ranges::find(info.clients, tap.client, &ClientInfo::id);
      if (track != tracks_.end() && track->unwritten.empty() &&
          client->pid == static_cast<std::uint32_t>(::getpid()))
        track->left_behind = tap.queued_messages;
    }
    return nullptr;
  }

  /// For what carries no time. It may have waited since before the end, but a stream of such must not go on
  /// for ever.
  [[nodiscard]] Clock::time_point now_or_end() const {
    const Clock::time_point now = Clock::now();
    return now - 1s < end_ ? std::min(now, end_) : now;
  }

  /// False if nothing is there now.
  bool fetch(Track& track) {
    Result<Message> next = track.in.try_receive(0s);
    if (next.status() == Status::timeout) return false;
    if (next.status() == Status::interrupted) {
      session_->resume();
      return true;
    }
    if (next.status() == Status::peer_lost)
      std::cerr << "shmctl: warning: a sender on " << quote(track.channel.name) << " has died or failed\n";
    if (!next && next.status() != Status::mark) return track.has_ended = true;
    const std::optional<Clock::time_point> sent = next ? track.in.last_sent() : std::nullopt;
    if (sent || track.in.senders() != 0) track.has_ended = false;
    // A mark carries no time, but it is no later than the message behind it.
    const Clock::time_point time = sent ? *sent : now_or_end();
    for (Arrival& mark : track.unwritten) mark.time = std::min(mark.time, time);
    track.unwritten.push_back({std::move(*next), track.in.last_mark(), time});
    return true;
  }

  void write_next(Track& track, mcap::Writer& file) {
    const Arrival next = std::move(track.unwritten.front());
    track.unwritten.erase(track.unwritten.begin());
    const auto time =
        static_cast<std::uint64_t>(std::chrono::nanoseconds(wall_start_ + (next.time - start_)).count());
    if (!next.message) return file.add_mark(described(track), time, next.mark);
    file.add_message(described(track), static_cast<std::uint32_t>(track.recorded++), time, next.message);
    ++recorded_;
    progress_.add(next.message.total_size());
  }

  /// Once a second, so that a recording that is cut off tells of them too.
  void note_missed(mcap::Writer& file, bool is_last) {
    next_note_ = Clock::now() + 1s;
    mcap::Notes counts;
    std::uint64_t sum = 0;
    for (const Track& track : tracks_) {
      const std::uint64_t missed = track.in.missed() + track.left_behind;
      counts[track.channel.name] = std::to_string(missed);
      sum += missed;
    }
    if (std::exchange(missed_, sum) != sum || is_last) file.note_missed(counts);
    file.flush();
  }

  const RecordArguments& arguments_;
  TransferSession& session_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point end_ = Clock::time_point::max();
  std::chrono::system_clock::duration wall_start_ = std::chrono::system_clock::now().time_since_epoch();
  std::vector<Track> tracks_;
  Poller poller_;
  Progress progress_{"recorded", std::nullopt};
  Clock::time_point next_note_{};
  std::uint64_t recorded_ = 0;
  std::uint64_t missed_ = 0;
};

}  // namespace

int record(const RecordArguments& arguments) {
  if (arguments.channels.size() > most_recorded_channels)
    throw std::runtime_error("a recording holds " + std::to_string(most_recorded_channels) +
                             " channels at most; make several");
  TransferArguments source = arguments.source;
  source.session_options = as_onlooker(source.session_options);
  TransferSession session(source, "record");
  obey_second_signal();
  Recorder recorder(arguments, session);
  const std::string name = quote(source.file);
  std::optional<mcap::Writer> file;
  try {
    recorder.run(file.emplace(open_recording(source.file)));
  } catch (const Error&) {
    if (file) file->flush();
    throw;
  } catch (const std::system_error& error) {
    if (file) std::cerr << "shmctl: " << name << " is cut off, and replays up to its last whole message\n";
    errno = error.code().value();
    fail_with_errno("write " + name + (file ? " after " + format_size(file->size()) : ""));
  }
  std::cerr << "shmctl: recorded " << counted(recorder.recorded(), "message") << " and missed "
            << recorder.missed() << '\n';
  if (!arguments.lossless || recorder.missed() == 0) return 0;
  throw std::runtime_error(
      "the recording is not lossless. Either a sender had yet to set a mark: give --no-marks. Or it could "
      "not "
      "make copies, because it is read-only or has no room for a message twice: raise its session's size, "
      "its "
      "cap or the quota, or record a broadcast");
}

}  // namespace shmctl
