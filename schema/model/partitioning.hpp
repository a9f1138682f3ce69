#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace penstock {

// `unknown`: the definition is from state format 1, or has a clause that is not tracked. `other`: HASH or KEY.
enum class partition_method : std::uint8_t { unknown, none, range, list, other };

enum class bound_kind : std::uint8_t { unknown, null, integer, text, max_value };

struct partition_bound {
  bound_kind kind = bound_kind::unknown;
  std::string text;

  bool operator==(const partition_bound&) const = default;
};

// One value for each partitioning expression.
using bound_tuple = std::vector<partition_bound>;

struct table_partition {
  std::string name;
  // RANGE: the exclusive upper bound. LIST: the members; none for MariaDB's DEFAULT partition.
  std::vector<bound_tuple> bounds;

  bool operator==(const table_partition&) const = default;
};

// Subpartitions are not tracked. Only RANGE and LIST have expressions and partitions.
struct table_partitioning {
  partition_method method = partition_method::unknown;
  std::vector<std::string> expressions;  // several only in the COLUMNS forms
  std::vector<table_partition> partitions;

  bool operator==(const table_partitioning&) const = default;
};

}  // namespace penstock
