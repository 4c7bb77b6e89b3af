// Any file is refused with a Refusal, or gives limits that survive being written and read again.
#include "support/fake_host.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace testing;
  core::Config config;
  try {
    config = core::parse_config({reinterpret_cast<const char*>(data), size}, fake_machine());
  } catch (const proto::Refusal&) {
    return 0;
  }
  if (core::parse_config(core::to_text(config), fake_machine()).limits != config.limits) std::abort();
  return 0;
}
