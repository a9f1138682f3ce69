#pragma once

#include <exception>
#include <string>
#include <string_view>

#include "schema/errors.hpp"

struct pg_result;

namespace penstock::postgres {

// Splits libpq's text of an error into the fields of error_info. Text that can quote row values goes into row_data.
// `sqlstate` is empty for errors that libpq itself raised.
error_info parse_error(std::string_view libpq_text, std::string_view sqlstate);

// True for connection failures, shutdowns, exhausted resources, deadlocks and a read-only server.
bool is_transient_sqlstate(std::string_view sqlstate);

// Returns a transient_error or a server_error, according to `sqlstate`.
std::exception_ptr make_error(std::string_view libpq_text, std::string_view sqlstate);
std::exception_ptr make_result_error(const pg_result* result);

}  // namespace penstock::postgres
