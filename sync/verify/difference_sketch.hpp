#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace penstock {

// Hashes of a row's key and of the whole row.
struct row_digest {
  std::uint64_t key = 0;
  std::uint64_t row = 0;
  auto operator<=>(const row_digest&) const = default;
};

struct row_difference {
  row_digest digest;
  std::int64_t copies = 0;  // occurrences on the first side minus those on the second
  auto operator<=>(const row_difference&) const = default;
};

// An invertible Bloom lookup table: computes the difference of two multisets of rows in memory proportional to that
// difference. Each row is added to one cell in each of four partitions, and equal rows of the two sides cancel out.
class difference_sketch {
 public:
  // `capacity` is the approximate number of differing rows that can be decoded.
  explicit difference_sketch(std::size_t capacity);

  // `copies` is 1 for the first side, and -1 for the second.
  void add(std::span<const row_digest> rows, std::int64_t copies);

  // Returns the sorted differences, or nullopt if they exceed the capacity. Consumes the sketch.
  std::optional<std::vector<row_difference>> decode_differences();

 private:
  __extension__ using int128 = __int128;
  static constexpr std::size_t partition_count = 4;

  struct cell {
    int128 keys = 0;
    int128 rows = 0;
    std::int64_t count = 0;
    std::uint64_t checksum = 0;
    bool operator==(const cell&) const = default;
  };

  [[nodiscard]] std::array<std::size_t, partition_count> get_cell_indexes(row_digest digest) const;

  std::vector<cell> cells_;
};

}  // namespace penstock
