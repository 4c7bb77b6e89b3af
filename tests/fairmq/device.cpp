// A FairMQ device that knows nothing of shmbroker. It is a source, a relay or a sink, by the channels "in"
// and "out" that it has. Each adds its process id as a part, and a sink prints each new list of those.
#include <fairmq/Device.h>
#include <fairmq/runDevice.h>
#include <unistd.h>

#include <cstring>
#include <iostream>

namespace {

namespace mq = fair::mq;

class Stage final : public mq::Device {
  void Run() override {
    const auto count = GetConfig()->GetProperty<std::uint64_t>("count");
    const bool receives = GetChannels().contains("in");
    const bool sends = GetChannels().contains("out");
    for (std::uint64_t done = 0; (count == 0 || done < count) && !NewStatePending(); ++done) {
      mq::Parts parts;
      if (receives && Receive(parts, "in") < 0) return;
      if (!sends) {
        print(parts);
        continue;
      }
      const pid_t own = ::getpid();
      parts.AddPart(NewMessageFor("out", 0, 1000));
      std::memcpy(parts[parts.Size() - 1].GetData(), &own, sizeof own);
      if (Send(parts, "out") < 0) return;
    }
  }

  void print(const mq::Parts& parts) {
    std::string route = "via";
    for (const mq::MessagePtr& part : parts)
      route += " " + std::to_string(*static_cast<const pid_t*>(part->GetData()));
    if (std::exchange(last_route_, route) != route) std::cout << route << '\n' << std::flush;
  }

  std::string last_route_;
};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): FairMQ's main calls these
void addCustomOptions(boost::program_options::options_description& options) {
  options.add_options()("count", boost::program_options::value<std::uint64_t>()->default_value(0));
}

std::unique_ptr<mq::Device> getDevice(mq::ProgOptions& /*config*/) { return std::make_unique<Stage>(); }
// NOLINTEND(readability-identifier-naming)
