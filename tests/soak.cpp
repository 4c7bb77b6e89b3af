// soak SECONDS: clients, channels and sizes come and go in one session, and the daemon must stay as it is.
// It compares the last quarter of the run with the second. A run of under a minute only prints them.
#include <cmath>
#include <deque>
#include <iostream>
#include <map>
#include <random>
#include <thread>

#include "support/daemon.hpp"

namespace {

using namespace testing;
using Clock = std::chrono::steady_clock;
using Samples = std::map<std::string, std::vector<double>>;

template <class Call>
double seconds_of(Call call) {
  const auto start = Clock::now();
  call();
  return std::chrono::duration<double>(Clock::now() - start).count();
}

class Soak {
 public:
  void churn() {
    const std::string channel = "c" + std::to_string(++rounds_);
    drift_ = std::clamp(drift_ + std::normal_distribution<double>(0, 0.3)(random_), 6.0, 18.0);
    Session visitor = Session::open("s");
    Sender out =
        visitor.sender(channel, {.link = rounds_ % 2 == 0 ? Link::ring : Link::zeromq, .redeliver = 1});
    for (std::uint64_t number = 0; number < 20; ++number) send_numbers(out, number, 1, draw_size());
    out.close();
    if (rounds_ % 4 == 0) Actor({"open", "receiver channel=" + channel, "take count=5", "share"}).kill();
    Receiver in = session_.receiver(channel);
    for (std::uint64_t number = 0; number < 20; ++number) {
      Message message = in.try_receive(patience).value();
      if (number_of(message) != number) throw std::runtime_error("a message came out of order");
      message.acknowledge();
      kept_.at(random_() % kept_.size()) = std::move(message);
    }
    Sender status = visitor.sender("status");
    send_numbers(status, 0, 1);
    kept_.at(random_() % kept_.size()) = steady_.allocate(draw_size());
    // Enough of these to reach the session's limit within the first quarter of an hour.
    for (int job = 0; job < 4; ++job) session_.sender(channel + "-" + std::to_string(job)).close();
  }

  void sample(Samples& samples) {
    const std::string process = "/proc/" + std::to_string(daemon_.pid());
    samples["resident KiB"].push_back(static_cast<double>(number_after(process + "/status", "VmRSS:") -
                                                          number_after(process + "/status", "RssShmem:")));
    samples["descriptors"].push_back(
        static_cast<double>(std::distance(std::filesystem::directory_iterator(process + "/fd"), {})));
    samples["committed MiB"].push_back(static_cast<double>(inspect().committed_bytes) / mib);
    for (int count = 0; count < 10; ++count) {
      Sender probe;
      // Against a request that costs the same whatever has happened, since the machine's load may change.
      const double open =
          seconds_of([&] { probe = session_.sender("probe", {.pattern = Pattern::broadcast}); });
      samples["open over hello"].push_back(open / seconds_of([] { static_cast<void>(Node::connect()); }));
    }
  }

 private:
  std::size_t draw_size() {
    return static_cast<std::size_t>(
        std::exp2(drift_ + std::uniform_real_distribution<double>(-2, 3)(random_)));
  }

  Daemon daemon_;
  Session session_ = Session::open("s", {.size = 2 * gib});
  Sender steady_ = session_.sender("steady");
  Receiver frozen_ = session_.receiver("status", {.pattern = Pattern::broadcast, .lossy = true});
  std::vector<Message> kept_ = std::vector<Message>(200);
  std::mt19937_64 random_{1};
  std::uint64_t rounds_ = 0;
  double drift_ = 12;
};

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::chrono::duration<double> length(argc > 1 ? std::stod(argv[1]) : 3600);
  Soak soak;
  std::array<Samples, 4> quarters;
  for (Samples& samples : quarters) {
    const auto end = Clock::now() + length / 4;
    do {
      for (int round = 0; round < 10 && Clock::now() < end; ++round) {
        const auto next = Clock::now() + 100ms;  // a pace, so that every quarter has the same work
        soak.churn();
        std::this_thread::sleep_until(next);
      }
      soak.sample(samples);
    } while (Clock::now() < end);
  }
  bool is_flat = true;
  for (const auto& [name, values] : quarters.back()) {
    std::cout << name << ':';
    for (const Samples& samples : quarters) std::cout << ' ' << median_of(samples.at(name));
    // The sizes wander, so committed memory is held to the bound for the most that can be kept.
    const double most = name == "committed MiB" ? 1.5 * 220 * 2 + 64 : median_of(quarters[1].at(name)) * 1.25;
    const bool grows = length >= 1min && median_of(values) > most;
    std::cout << (grows ? " grows\n" : "\n");
    is_flat = is_flat && !grows;
  }
  return is_flat ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "soak: " << error.what() << '\n';
  return 1;
}
