// run_calibrate GAIN: publishes a calibration, and ends. The channel retains it for workers that start later.
#include "data.hpp"

int main(int argc, char** argv) {
  using namespace shmbroker;
  return run::guarded("run_calibrate", [&](Session& session) {
    if (argc != 2) throw std::runtime_error("usage: run_calibrate GAIN");
    Producer<run::Calibration>(session, "calibration", {.pattern = Pattern::broadcast, .retain = 1})
        .send(run::Calibration{std::stoull(argv[1])});
  });
}
