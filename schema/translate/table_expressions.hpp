#pragma once

#include <string>

#include "schema/translate/translator.hpp"

// The expressions of a table definition. Each function throws untranslatable_error.
namespace penstock {

// A key part of a functional index. It is immutable, and raises no error for a row that MySQL accepts.
typed_sql translate_index_expression(const expression& root, const translation_scope& scope, const dialect& server);

// The boolean expression of a CHECK constraint.
std::string translate_check(const expression& root, const translation_scope& scope, const dialect& server);

// A default or a generated column: the value that MySQL stores in a column of `source_type`, as `stored_type`.
std::string translate_assignment(const expression& root, const translation_scope& scope, const dialect& server,
                                 const column_type& source_type, const target_type& stored_type);

}  // namespace penstock
