// workers_tracker WORKERS INPUT OUTPUT: follows charged particles through a magnetic field.
//
// Each 4 bytes of a record launch one. The field map is large and only read, so workers share it. The grid of
// cells in which particles leave energy is written for every event, so each worker has its own.
#include <array>
#include <cmath>
#include <iostream>
#include <utility>

#include <shmbroker/workers.hpp>

namespace {

using namespace shmbroker;

struct Vector {
  float x, y, z;
};

Vector operator+(Vector a, Vector b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
Vector operator*(Vector a, float factor) { return {a.x * factor, a.y * factor, a.z * factor}; }
float dot(Vector a, Vector b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
Vector cross(Vector a, Vector b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

constexpr std::size_t field_side = 292;  // 299 MB
constexpr std::size_t grid_side = 256;   // 67 MB

/// The detector is the cube from -1 to 1.
std::size_t cell_of(Vector place, std::size_t side) {
  const auto along = [&](float at) {
    return static_cast<std::size_t>((at + 1) / 2 * static_cast<float>(side - 1));
  };
  return (along(place.z) * side + along(place.y)) * side + along(place.x);
}

/// A solenoid, whose field weakens and spreads towards its ends.
std::vector<Vector> make_field() {
  std::vector<Vector> field(field_side * field_side * field_side);
  std::array<float, field_side> axis{};
  for (std::size_t index = 0; index < field_side; ++index)
    axis.at(index) = 2 * static_cast<float>(index) / (field_side - 1) - 1;
  Vector* next = field.data();
  for (const float z : axis) {
    const float strength = std::pow(1 + z * z, -1.5F);
    const float spread = 1.5F * z * strength / (1 + z * z);
    for (const float y : axis) {
      for (const float x : axis) *next++ = {x * spread, y * spread, strength};
    }
  }
  return field;
}

class Detector {
 public:
  explicit Detector(const std::vector<Vector>& field) : field_(field) {}

  /// Boris's method, which keeps the speed exact.
  void follow(Vector direction, float curvature) {
    constexpr float step = 0.02F;
    Vector place{};
    for (int steps = 0; steps < 100 && dot(place, place) < 1; ++steps, place = place + direction * step) {
      const Vector turn = field_[cell_of(place, field_side)] * (curvature * step / 2);
      direction = direction + cross(direction + cross(direction, turn), turn * (2 / (1 + dot(turn, turn))));
      float& energy = grid_[cell_of(place, grid_side)];
      if (energy == 0) hit_.push_back(&energy);
      energy += 1 + std::abs(curvature);
    }
  }

  /// Tells the number of cells that were hit and the sum of the squares of their energies, and clears them.
  std::string read_out() {
    double squares = 0;
    for (float* energy : hit_) squares += std::pow(std::exchange(*energy, 0.0F), 2);
    return std::to_string(std::exchange(hit_, {}).size()) + " " + std::to_string(squares);
  }

 private:
  const std::vector<Vector>& field_;
  std::vector<float> grid_ = std::vector<float>(grid_side * grid_side * grid_side);
  std::vector<float*> hit_;
};

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() != 3) throw std::runtime_error("usage: workers_tracker WORKERS INPUT OUTPUT");
  std::vector<Vector> field;
  std::optional<Detector> detector;
  const auto process = [&](const workers::Event& event, std::string& result) {
    for (std::size_t at = 0; at + 4 <= event.bytes.size(); at += 4) {
      const auto value = [&](std::size_t index) {
        return static_cast<float>(event.bytes[at + index]) - 127.5F;
      };
      const Vector momentum{value(0), value(1), value(2)};
      detector->follow(momentum * (1 / std::sqrt(dot(momentum, momentum))), value(3) / 32);
    }
    result = detector->read_out() + "\n";
  };
  const workers::Report report = workers::run(
      {.initialise = [&] { field = make_field(); },
       .process = process,
       .read = workers::read_records(256),
       .start = [&](std::size_t /*worker*/) { detector.emplace(field); }},
      {.inputs = {{words[1]}}, .workers = std::stoul(words[0]), .output = words[2], .ordered = true});
  std::cout << report.summary << "{\"pss_bytes\": " << report.peak_pss_bytes << "}\n";
  return report.exit_status;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
