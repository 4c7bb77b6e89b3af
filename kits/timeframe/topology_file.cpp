// Reads a topology file into Settings.
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include <shmbroker/config_file.hpp>
#include <shmbroker/text.hpp>

#include "timeframe/core/settings.hpp"

namespace shmbroker::timeframe {
namespace {

using namespace detail;
using Json = nlohmann::json;

constexpr std::size_t most_members = 16384;
constexpr std::uint64_t largest_size = std::uint64_t{1} << 42U;

/// A value of the file, and the path to it.
class Value {
 public:
  Value(const Json& json, std::string path) : json_(json), path_(std::move(path)) {}

  [[noreturn]] void refuse(const std::string& cause) const {
    throw Error(Errc::invalid_argument, (path_.empty() ? "" : path_ + ": ") + cause);
  }
  [[noreturn]] void expect(const std::string& what) const {
    refuse("it is " + json_.dump(-1, ' ', true).substr(0, 64) + "; give " + what);
  }

  void allow_keys(std::initializer_list<std::string_view> keys) const {
    if (!json_.is_object()) expect("an object, in braces");
    for (const auto& item : json_.items()) {
      if (std::ranges::count(keys, item.key()) == 0)
        refuse("the key " + quote(item.key().substr(0, 128)) + " is unknown; " + suggest(item.key(), keys));
    }
  }

  [[nodiscard]] std::optional<Value> find(const std::string& key) const {
    if (!json_.contains(key)) return std::nullopt;
    return Value(json_[key], path_.empty() ? key : path_ + "." + key);
  }

  [[nodiscard]] Value require(const std::string& key) const {
    if (!json_.contains(key)) refuse("the key " + quote(key) + " is missing; add it");
    return *find(key);
  }

  [[nodiscard]] bool is_text() const { return json_.is_string(); }

  [[nodiscard]] std::vector<Value> list() const {
    if (!json_.is_array() || json_.empty()) expect("a list of one or more, in square brackets");
    std::vector<Value> items;
    for (const Json& item : json_) items.emplace_back(item, path_ + "[" + std::to_string(items.size()) + "]");
    return items;
  }

  [[nodiscard]] std::string text() const {
    if (!is_text() || json_.get_ref<const std::string&>().empty()) expect("a text in quotes");
    return json_.get<std::string>();
  }

  [[nodiscard]] std::string choice(std::initializer_list<std::string_view> choices) const {
    std::string word = text();
    if (std::ranges::count(choices, word) == 0)
      refuse(quote(word.substr(0, 64)) + " is unknown; " + suggest(word, choices));
    return word;
  }

  [[nodiscard]] double number(double least, double most, bool is_whole = false) const {
    double value = json_.is_number() ? json_.get<double>() : NAN;
    if (is_text()) {
      const std::string_view digits = json_.get_ref<const std::string&>();
      if (std::from_chars(digits.begin(), digits.end(), value).ptr != digits.end()) value = NAN;
    }
    if (value >= least && value <= most && (!is_whole || value == std::floor(value))) return value;
    std::ostringstream range;
    range.precision(16);
    range << (is_whole ? "a whole number from " : "a number from ") << least << " to " << most;
    expect(range.str());
  }

  [[nodiscard]] std::size_t count(double least, double most) const {
    return static_cast<std::size_t>(number(least, most, true));
  }

  [[nodiscard]] Duration time() const {
    return std::chrono::duration_cast<Duration>(1ms * number(1, 86400000));
  }

  [[nodiscard]] std::uint64_t size(std::uint64_t least = 1) const {
    if (!is_text()) return count(static_cast<double>(least), largest_size);
    std::uint64_t bytes = 0;
    try {
      bytes = parse_size(json_.get<std::string>());
    } catch (const Error& error) {
      refuse(error.what());
    }
    if (bytes < least || bytes > largest_size) expect("a size from " + format_size(least) + " to 4 TiB");
    return bytes;
  }

 private:
  const Json& json_;
  std::string path_;
};

class Reader {
 public:
  explicit Reader(const Value& file) {
    file.allow_keys({"senders", "builders", "sampler", "transport", "session", "session_size", "channel",
                     "heartbeat_interval_ms", "heartbeat_timeout_ms", "stagger_factor", "buffer_size",
                     "when_full", "max_part_size", "frames_in_progress", "builder_memory", "frame_timeout_ms",
                     "incomplete"});
    read_tuning(file);
    settings.senders = members(file.require("senders"), Role::sender);
    settings.builders = members(file.require("builders"), Role::builder);
    if (const auto sampler = file.find("sampler")) read_sampler(*sampler);
  }

  Settings settings;

 private:
  void read_tuning(const Value& file) {
    Settings& to = settings;
    if (const auto value = file.find("transport"))
      to.transport = value->choice({"zeromq", "ofi", "nanomsg", "shmem"});
    if (const auto value = file.find("session")) to.session = value->text();
    if (const auto value = file.find("session_size")) to.session_size = value->size();
    if (const auto value = file.find("channel")) to.channel = value->text();
    if (const auto value = file.find("heartbeat_interval_ms")) to.heartbeat_interval = value->time();
    if (const auto value = file.find("heartbeat_timeout_ms")) to.heartbeat_timeout = value->time();
    if (const auto value = file.find("stagger_factor")) to.stagger_factor = value->number(0, 1000);
    if (const auto value = file.find("buffer_size")) to.buffer_size = value->size();
    if (const auto value = file.find("when_full"))
      to.drops_when_full = value->choice({"block", "drop"}) == "drop";
    if (const auto value = file.find("max_part_size")) to.max_part_size = value->size();
    if (const auto value = file.find("frames_in_progress")) to.frames_in_progress = value->count(1, 65536);
    if (const auto value = file.find("builder_memory")) to.builder_memory = value->size();
    if (const auto value = file.find("frame_timeout_ms")) to.frame_timeout = value->time();
    if (const auto value = file.find("incomplete"))
      to.delivers_incomplete = value->choice({"drop", "deliver"}) == "deliver";
    if (to.heartbeat_timeout < 3 * to.heartbeat_interval)
      file.refuse(
          "one late heartbeat would count as a death; make heartbeat_timeout_ms 3 or more times "
          "heartbeat_interval_ms");
  }

  void read_sampler(const Value& entry) {
    entry.allow_keys(
        {"address", "reports", "rate", "frames", "warm_up_frames", "part_size", "start_timeout_ms"});
    SamplerSettings& to = settings.sampler.emplace();
    to.ids = member(entry.require("address"), 0, Role::sampler);
    to.reports = member(entry.require("reports"), 0, Role::sampler);
    if (const auto value = entry.find("rate")) to.rate = value->number(0.001, 100000);
    if (const auto value = entry.find("frames")) to.frames = value->count(0, 1e15);
    if (const auto value = entry.find("warm_up_frames")) to.warm_up_frames = value->count(0, 1e15);
    if (const auto value = entry.find("part_size")) to.part_size = value->size(0);
    if (const auto value = entry.find("start_timeout_ms")) to.start_timeout = value->time();
    if (to.part_size > std::min(settings.max_part_size, settings.buffer_size))
      entry.refuse("its part_size of " + format_size(to.part_size) +
                   " is above max_part_size or buffer_size; raise them");
  }

  std::vector<Member> members(const Value& list, Role role) {
    std::vector<Member> all;
    for (const Value& entry : list.list()) {
      if (!entry.is_text() && role == Role::sender) entry.allow_keys({"address", "count", "priority"});
      if (!entry.is_text() && role == Role::builder) entry.allow_keys({"address", "count"});
      const std::optional<Value> count = entry.find("count");
      const std::optional<Value> priority = entry.find("priority");
      for (std::size_t offset = 0; offset < (count ? count->count(1, most_members) : 1); ++offset) {
        if (all.size() == most_members)
          list.refuse("it has more than " + std::to_string(most_members) + "; use fewer");
        all.push_back(member(entry.is_text() ? entry : entry.require("address"), offset, role));
        all.back().priority = priority ? priority->number(0, 1000000) : static_cast<double>(all.size() - 1);
      }
    }
    return all;
  }

  /// The process listens there, and others connect to it. Only parts may travel by verbs.
  Member member(const Value& value, std::size_t port_offset, Role role) {
    const std::string given = value.text();
    const std::size_t mark = given.find("://");
    const std::string scheme = mark == std::string::npos ? "tcp" : given.substr(0, mark);
    const std::string place = mark == std::string::npos ? given : given.substr(mark + 3);
    const std::size_t colon = place.rfind(':');
    const std::string_view digits = std::string_view(place).substr(colon + 1);
    std::size_t port = 0;
    const bool has_port = colon != std::string::npos && colon != 0 &&
                          std::from_chars(digits.begin(), digits.end(), port).ptr == digits.end();
    const std::string host = place.substr(0, colon);
    const auto is_plain = [](unsigned char c) {
      return c > ' ' && c < 127 && c != ',' && c != ';' && c != '=';
    };
    if (!has_port || port == 0 || port > 65535 - port_offset || !std::ranges::all_of(host, is_plain))
      value.expect("HOST:PORT, with ports from 1 to 65535");
    if (host == "*" || host == "0.0.0.0")
      value.expect("the host's own name or number, by which the others reach it");
    if (scheme != "tcp" && (scheme != "verbs" || role != Role::builder || settings.transport != "ofi"))
      value.expect("tcp://HOST:PORT; only a builder on the transport ofi may have verbs://");
    Member member{scheme + "://" + host + ":" + std::to_string(port + port_offset), host};
    if (host.starts_with('[')) member.host = host.substr(1, host.size() - 2);
    if (!taken_.insert(member.address).second)
      value.refuse(member.address + " is given twice; give each process a port of its own");
    return member;
  }

  std::set<std::string> taken_;
};

}  // namespace

Topology Topology::load(const std::string& path) {
  const Json file = Json::parse(read_config_file(path));
  Topology topology;
  try {
    topology.settings_ = std::make_shared<Settings>(Reader(Value(file, "")).settings);
  } catch (const Error& error) {
    throw Error(error.errc(), "the file " + quote(path) + ": " + error.what());
  }
  return topology;
}

}  // namespace shmbroker::timeframe
