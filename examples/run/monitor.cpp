// run_monitor: looks at one event in 100, and reports at the end of each run. Nobody waits for it.
#include "data.hpp"

int main() {
  using namespace shmbroker;
  return run::guarded("run_monitor", [](Session& session) {
    Receiver tap =
        session.receiver("events", {.tap = true, .marks = true, .await_channel = true, .every = 100});
    for (std::uint64_t events = 0, bytes = 0;;) {
      if (const Result<Message> event = tap.receive()) {
        ++events;
        bytes += event->total_size();
      } else if (event.status() == Status::mark) {
        std::cout << "monitor: saw " << std::exchange(events, 0) << " events of run " << tap.last_mark()
                  << ", with " << format_size(std::exchange(bytes, 0)) << std::endl;
      } else {
        return;
      }
    }
  });
}
