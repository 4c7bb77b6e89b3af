// What people type and save: sizes, names and the configuration. And control messages.
#include "support/catch.hpp"
#include "support/fake_host.hpp"

using namespace testing;
using core::Resource;

namespace {

constexpr std::uint64_t gib = std::uint64_t{1} << 30U;

template <class Call>
std::string refusal_of(Call call) {
  try {
    call();
  } catch (const proto::Refusal& refusal) {
    return refusal.what();
  }
  return "accepted";
}

core::Limits limits_of(std::string_view text) { return core::parse_config(text, fake_machine()).limits; }

}  // namespace

TEST_CASE("sizes read as people type them") {
  for (const char* typed : {"4MiB", "4M", "4 mb", "4m", " 4 MiB ", "4Mi", "4096K", "4194304", "4194304 B",
                            "4.0MB", "4\xc2\xa0MiB"}) {
    CHECK(proto::parse_size(typed) == 4U << 20U);
  }
  CHECK(proto::parse_size("1.5GiB") == gib + gib / 2);
  for (const char* typed : {"", "M", "-4M", "4X", "4MM", "1,5G", "1.5", "1.2.3M", "4 4", "1e3",
                            "99999999999999999999", "9000T", "0x10"}) {
    CHECK_HAS(refusal_of([&] { proto::parse_size(typed); }), "is not a size");
  }
  CHECK(proto::format_size(0) == "0 B");
  CHECK(proto::format_size(100) == "100 B");
  CHECK(proto::format_size(11'000'000'000) == "10.24 GiB");
  CHECK(proto::format_exact_size(gib + 1) == "1 GiB (1073741825 bytes)");
}

TEST_CASE("text that a terminal would act on is escaped or refused") {
  CHECK(proto::quote("é\"\\\n\x1b[2J\xc2\x9b\xff") == R"("é\"\\\x0a\x1b[2J\xc2\x9b\xff")");
  CHECK(proto::to_client_name("a\nb") == "a?b");
  CHECK(refusal_of([] { proto::check_name(proto::NameOf::channel, "tpc/raw \"探\""); }) == "accepted");
  CHECK_HAS(refusal_of([] { proto::check_name(proto::NameOf::channel, "\xed\xa0\x80"); }), "not UTF-8");
}

TEST_CASE("the default limits suit a node of 128 GB and follow the machine") {
  const core::Limits limits = limits_of("");
  CHECK(limits.of(7)[Resource::bytes] >= 60 * gib);
  CHECK(limits.of(7)[Resource::bytes] < limits.budget);
  CHECK(limits.budget < 128 * gib);
  CHECK(core::parse_config("{}", {.memory = gib, .fds = 1024}).limits.budget < gib);
}

TEST_CASE("a configuration reads the same however it was saved") {
  const std::string plain =
      R"({"budget": "64GiB", "limits": {"bytes": "32GiB", "clients": 10}, "users": {"daq": {"clients": 20}}})";
  const core::Limits expected = limits_of(plain);
  CHECK(expected.of(1500)[Resource::clients] == 20);
  CHECK(expected.of(1500)[Resource::bytes] == 32 * gib);
  CHECK(expected.of(7)[Resource::clients] == 10);
  const std::string loose =
      "{\r\n\"users\": {\"1500\": {\"clients\": \"20\",},}, /* caf\xe9 */\r\n\"limits\": {\"clients\": "
      "10.0, \"bytes\": \"50 %\"}, \"budget\": \"65536 mb\"}";
  std::string utf16 = "\xff\xfe";
  for (const char letter : plain) utf16 += {letter, '\0'};
  for (
      const std::string& saved : std::vector<std::string>{
          "\xef\xbb\xbf" + plain, utf16, "// a \"node\r" + plain + "\r\n# end",
          core::to_text({.limits = expected}), loose,
          R"({"budget": 68719476736, "limits": {"bytes": "32g", "clients": 1e1}, "users": {"daq": {"clients": 20}}})"}) {
    CHECK(limits_of(saved) == expected);
  }
}

TEST_CASE("a faulty configuration is refused with the key and the cause") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"budgte": "1G"})", R"("budgte": unknown key; did you mean "budget"?)"},
      {R"({"limits": {"max_clients": 1}})", R"("limits.max_clients": unknown key; did you mean "clients"?)"},
      {R"({"colour": 1})", "use one of: budget, limits, users, log_level"},
      {R"({"budget": "lots"})", R"("budget": "lots" is not a size)"},
      {R"({"budget": 80})", "80 B is too little"},
      {R"({"budget": "120%"})", "write 0% to 100%"},
      {R"({"limits": {"fds": -1}})", R"("limits.fds": it is -1)"},
      {R"({"limits": []})", "write an object"},
      {R"({"users": {"nobody here": {}}})", "no such user"},
      {R"({"users": {"daq": {}, "1500": {}}})", "user 1500 is given twice"},
      {R"({"budget": 1, "budget": 2})", R"("budget": it is given twice)"},
      {R"({"log_level": "inof"})", R"(did you mean "info"?)"},
      {"{\n// note\n\"budget\" 1}", "line 3"},
      {"{} /*", "never closed"},
      {std::string(100000, '['), "nested too deeply"},
      {std::string(2U << 20U, ' '), "larger than 1 MiB"}};
  for (const auto& faulty : cases) CHECK_HAS(refusal_of([&] { limits_of(faulty.first); }), faulty.second);
}

TEST_CASE("a control message may have unknown fields but not wrong ones") {
  const auto request =
      proto::decode_request(R"({"id":4,"op":"open","role":"sender","link":"ring","later":[1]})");
  CHECK(proto::encode(request) ==
        R"({"channel":"","id":4,"link":"ring","op":"open","role":"sender","tap":false})");
  for (const char* packet :
       {"", "[]", "{}", R"({"id":-1,"op":"list"})", R"({"id":1,"op":"listen","link":4294967296})",
        R"({"id":1,"op":"open","link":"pigeon"})", R"({"id":1,"op":"list","x":[[[[[[[[[[1]]]]]]]]]]})"}) {
    CHECK_HAS(refusal_of([&] { proto::decode_request(packet); }), "malformed message");
  }
}
