// run_worker: turns events into energies. Any number may run, start or die at any time.
#include "data.hpp"

int main() {
  using namespace shmbroker;
  return run::guarded("run_worker", [](Session& session) {
    Consumer<run::Calibration> calibrations(session, "calibration", {.pattern = Pattern::broadcast});
    std::uint64_t gain = calibrations.receive().value()->gain;
    // The receiver first, so that the sender starts behind no mark that this worker has yet to get.
    Receiver in = session.receiver("events", {.redeliver = 3, .marks = true});
    Producer<run::Energy> out(session, "energies");
    for (;;) {
      const Result<Message> event = in.receive();
      if (const auto newer = calibrations.try_receive(std::chrono::seconds(0))) gain = (*newer)->gain;
      if (event.status() == Status::mark) out.sender().mark(in.last_mark());
      if (!event) continue;
      const auto first = run::read<run::Fragment>(event->bytes());
      run::Energy result{first.run, first.event};
      for (const auto part : event->parts()) result.energy += gain * run::read<run::Fragment>(part).charge;
      out.send(result);  // only then is the event released, so a death before this has it redelivered
    }
  });
}
