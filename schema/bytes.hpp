#pragma once

#include <algorithm>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <string_view>
#include <utility>

namespace penstock {

static_assert(std::endian::native == std::endian::little);

// An append-only buffer for per-value code. Unlike std::string, its appends are inlined and do not zero memory.
class byte_buffer {
 public:
  byte_buffer() = default;
  byte_buffer(byte_buffer&& other) noexcept { swap(other); }
  byte_buffer& operator=(byte_buffer&& other) noexcept {
    swap(other);
    return *this;
  }
  byte_buffer(const byte_buffer&) = delete;
  byte_buffer& operator=(const byte_buffer&) = delete;
  ~byte_buffer() = default;

  // Appends `count` uninitialized bytes. The result, and every view, is valid until the buffer is reallocated.
  char* extend(std::size_t count) {
    if (count > capacity_ - size_) reserve(std::max({size_ + count, capacity_ * 2, std::size_t{256}}));
    return data_.get() + std::exchange(size_, size_ + count);
  }
  void append(std::string_view bytes) { std::ranges::copy(bytes, extend(bytes.size())); }
  void push_back(char byte) { *extend(1) = byte; }

  template <std::integral integer>
  void append_big_endian(integer number) {
    extend(sizeof number);
    set_big_endian(size_ - sizeof number, number);
  }
  template <std::integral integer>
  void set_big_endian(std::size_t offset, integer number) {
    number = std::byteswap(number);
    std::memcpy(data_.get() + offset, &number, sizeof number);
  }

  void reserve(std::size_t capacity) {
    if (capacity <= capacity_) return;
    auto new_data = std::make_unique_for_overwrite<char[]>(capacity);
    std::ranges::copy(view(), new_data.get());
    data_ = std::move(new_data);
    capacity_ = capacity;
  }
  void truncate(std::size_t size) { size_ = size; }
  void clear() { size_ = 0; }
  void swap(byte_buffer& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  [[nodiscard]] std::string_view view() const { return {data_.get(), size_}; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }

 private:
  std::unique_ptr<char[]> data_;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

// Input that violates its binary or text format. Callers that know the origin convert it to a user_error.
struct malformed_data_error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A cursor over bytes that it does not own. Reading past the end throws malformed_data_error.
class byte_reader {
 public:
  explicit byte_reader(std::string_view bytes) : remaining_(bytes) {}

  std::string_view read_bytes(std::size_t count) {
    if (count > remaining_.size()) throw malformed_data_error("unexpected end of data");
    const std::string_view bytes(remaining_.data(), count);
    remaining_.remove_prefix(count);
    return bytes;
  }
  std::uint8_t read_byte() { return static_cast<std::uint8_t>(read_bytes(1)[0]); }

  // `width` is 0 to 8 bytes.
  std::uint64_t read_little_endian(std::size_t width) {
    return std::byteswap(read_big_endian(width)) >> get_unused_bit_count(width);
  }
  std::uint64_t read_big_endian(std::size_t width) {
    std::uint64_t number = 0;
    for (const char byte : read_bytes(width)) number = number << 8 | static_cast<std::uint8_t>(byte);
    return number;
  }
  std::int64_t read_signed_little_endian(std::size_t width) {
    return static_cast<std::int64_t>(std::byteswap(read_big_endian(width))) >> get_unused_bit_count(width);
  }

  [[nodiscard]] std::string_view get_remaining() const { return remaining_; }
  [[nodiscard]] bool empty() const { return remaining_.empty(); }

 private:
  static std::size_t get_unused_bit_count(std::size_t width) { return (64 - (8 * width)) % 64; }

  std::string_view remaining_;
};

}  // namespace penstock
