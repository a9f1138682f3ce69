#pragma once

#include <functional>
#include <string>
#include <string_view>

// Identifiers that PostgreSQL accepts without truncation. The functions are deterministic, so every run chooses the
// same names.
namespace penstock {

// Returns `name` if it has at most 63 bytes, and otherwise a prefix of it followed by its checksum.
std::string truncate_identifier(std::string_view name);
// Also adds a prefix to reserved schema names, such as "pg_..." and "_penstock".
std::string make_schema_identifier(std::string_view name);
// Also adds a suffix to system column names, such as xmin.
std::string make_column_identifier(std::string_view name);
// Returns the first of name, name_2, name_3... for which `is_taken` is false after truncation.
std::string make_unique_identifier(std::string_view name, const std::function<bool(const std::string&)>& is_taken);

}  // namespace penstock
