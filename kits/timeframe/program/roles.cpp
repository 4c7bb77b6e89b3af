// The three roles of a test run: the sampler sets the pace, and senders make up their parts.
#include "roles.hpp"

#include <sys/resource.h>

#include <atomic>
#include <cmath>
#include <csignal>
#include <future>
#include <iostream>

#include <shmbroker/shmbroker.hpp>

#include "pattern.hpp"
#include "report.hpp"

namespace shmtimeframe {
namespace {

/// While it lives, the first SIGINT or SIGTERM calls `stop`, and a second of the kind ends the process.
class OnSignal {
 public:
  explicit OnSignal(std::function<void()> stop) {
    stop_ = std::move(stop);
    install([](int /*signal*/) { stop_(); });
  }
  OnSignal(const OnSignal&) = delete;
  OnSignal& operator=(const OnSignal&) = delete;
  ~OnSignal() { install(SIG_DFL); }

 private:
  static void install(void (*handler)(int)) {
    struct sigaction action {};
    action.sa_handler = handler;
    action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
    for (const int signal : {SIGINT, SIGTERM}) ::sigaction(signal, &action, nullptr);
  }

  static inline std::function<void()> stop_;
};

LogNotice log_for(Place place) {
  return
      [name = name_of(place)](std::string_view line) { std::cerr << name + ": " + std::string(line) + "\n"; };
}

std::uint64_t peak_resident_bytes() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return static_cast<std::uint64_t>(usage.ru_maxrss) * 1024;
}

/// A consumer on a thread of its own, which compares every byte.
class Checker {
 public:
  explicit Checker(const Topology& topology)
      : session_(
            Session::open(topology.session(), {.size = topology.session_size(), .client_name = "checker"})),
        done_(
            std::async(std::launch::async, [this, in = session_.receiver(topology.channel()),
                                            size = topology.part_size()]() mutable { consume(in, size); })) {}
  Checker(const Checker&) = delete;
  Checker& operator=(const Checker&) = delete;
  ~Checker() { session_.interrupt(); }

  void finish() {
    session_.interrupt();
    done_.get();
  }

  std::atomic<std::uint64_t> checked = 0;
  std::atomic<std::uint64_t> damaged = 0;

 private:
  void consume(Receiver& in, std::size_t size) {
    for (Result<Message> message = Status::timeout; message.status() != Status::interrupted;) {
      message = in.receive();
      if (!message) continue;
      const Frame frame(std::move(*message));
      bool is_sound = true;
      for (std::size_t sender = 0; sender < frame.senders(); ++sender) {
        for (const std::span<const std::byte> piece : frame.part(sender))
          is_sound = is_sound && piece.size() == size && has_pattern(piece, frame.id(), sender);
      }
      ++(is_sound ? checked : damaged);
    }
    in.close();
  }

  Session session_;
  std::future<void> done_;
};

int play_sampler(const Topology& topology, Place place, Report& report) {
  Sampler sampler(topology, log_for(place));
  const OnSignal on_signal([&] { sampler.stop(); });
  sampler.run();
  report.add("frames_sent", sampler.counter(Count::frames_sent));
  report.add("frames_built", sampler.counter(Count::frames_built));
  report.add("frames_incomplete", sampler.counter(Count::frames_incomplete));
  report.add("frames_dropped", sampler.counter(Count::frames_dropped));
  report.add("build_time_p50_us", sampler.build_times().quantile(0.5));
  report.add("build_time_p99_us", sampler.build_times().quantile(0.99));
  report.add("interval_rms_us", static_cast<std::uint64_t>(std::llround(sampler.intervals().rms())));
  report.add("build_times", "Building time", sampler.build_times());
  report.add("intervals", "Interval between parts from one sender at one builder", sampler.intervals());
  return 0;
}

int play_sender(const Topology& topology, Place place, Report& report) {
  PartSender sender(topology, place.index, log_for(place));
  IdReceiver ids(topology);
  const OnSignal on_signal([&] { ids.interrupt(); });
  const auto make_part = [&](std::uint64_t id) {
    Message part = sender.allocate(topology.part_size());
    fill_pattern(part.writable(), id, place.index);
    return part;
  };
  // The next part is made ahead, so that all senders are ready at the same moment, as detectors are.
  Message part = make_part(0);
  Result<std::uint64_t> id = Status::timeout;
  for (std::uint64_t expected = 0; (id = ids.receive()); expected = *id + 1) {
    if (*id != expected) fill_pattern(part.writable(), *id, place.index);
    sender.send(*id, std::move(part));
    part = make_part(*id + 1);
  }
  sender.close();
  report.add("parts_sent", sender.counter(Count::parts_sent));
  report.add("parts_overflowed", sender.counter(Count::parts_overflowed));
  report.add("parts_unrouted", sender.counter(Count::parts_unrouted));
  report.add("parts_undelivered", sender.counter(Count::parts_undelivered));
  report.add("delays_capped", sender.counter(Count::delays_capped));
  report.add("transfer_time_us", sender.counter(Count::transfer_time_us));
  report.add("peak_bytes", sender.counter(Count::peak_bytes));
  report.add("peak_resident_bytes", peak_resident_bytes());
  const std::uint64_t lost = sender.counter(Count::parts_unrouted) + sender.counter(Count::parts_undelivered);
  if (lost != 0) log_for(place)("parts that reached no builder: " + std::to_string(lost));
  if (id.status() == Status::peer_lost) log_for(place)("the sampler has died or failed");
  return lost != 0 || id.status() == Status::peer_lost ? 1 : 0;
}

int play_builder(const Topology& topology, Place place, bool checks, Report& report) {
  Builder builder(topology, place.index, log_for(place));
  const OnSignal on_signal([&] { builder.stop(); });
  std::optional<Checker> checker;
  if (checks) checker.emplace(topology);
  builder.run();
  report.add("frames_built", builder.counter(Count::frames_built));
  report.add("frames_incomplete", builder.counter(Count::frames_incomplete));
  report.add("frames_dropped", builder.counter(Count::frames_dropped));
  report.add("parts_received", builder.counter(Count::parts_received));
  report.add("parts_late", builder.counter(Count::parts_late));
  report.add("parts_duplicate", builder.counter(Count::parts_duplicate));
  report.add("parts_malformed", builder.counter(Count::parts_malformed));
  report.add("copied_bytes", builder.counter(Count::copied_bytes));
  report.add("peak_bytes", builder.counter(Count::peak_bytes));
  report.add("peak_resident_bytes", peak_resident_bytes());
  const std::uint64_t dropped = builder.counter(Count::frames_dropped);
  if (dropped != 0) log_for(place)("frames that no consumer took: " + std::to_string(dropped));
  if (!checker) return dropped == 0 ? 0 : 1;
  checker->finish();
  report.add("frames_checked", checker->checked);
  report.add("frames_damaged", checker->damaged);
  return checker->damaged == 0 && dropped == 0 ? 0 : 1;
}

}  // namespace

int play(const Topology& topology, Place place, const Arguments& arguments) {
  Report report(place, arguments.json);
  int status = 0;
  try {
    if (place.role == Role::sampler) status = play_sampler(topology, place, report);
    if (place.role == Role::sender) status = play_sender(topology, place, report);
    if (place.role == Role::builder) status = play_builder(topology, place, arguments.check, report);
  } catch (const Error& error) {
    throw Error(error.errc(), name_of(place) + ": " + error.what());
  }
  report.print();
  return status;
}

}  // namespace shmtimeframe
