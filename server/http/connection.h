// Only http_server.cc includes this, because Asio is slow to compile.
#pragma once

#include <array>
#include <atomic>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/http/status.hpp>
#include <list>
#include <memory>
#include <optional>
#include <utility>

#include "runtime/base/seconds.h"
#include "server/backend.h"
#include "server/http/request_reader.h"

namespace tflserve::server {

// What one server's connections share.
struct HttpSite {
  Backend& backend;
  const Routes routes;
  MemoryBudget uploads;  // Bodies that are still arriving.
  std::atomic<bool> keep_alive = true;
};

// Serves one request at a time. All but Respond runs on its io_context's one thread.
class Connection final : public Exchange, public std::enable_shared_from_this<Connection> {
 public:
  using Executor = boost::asio::io_context::executor_type;
  using Socket = boost::asio::basic_stream_socket<boost::asio::ip::tcp, Executor>;
  using List = std::list<Connection*>;

  // It is in `open` for as long as it lives.
  Connection(HttpSite& site, List& open, Socket socket)
      : site_(site),
        open_(open),
        place_(open.insert(open.end(), this)),
        socket_(std::move(socket)),
        executor_(socket_.get_executor()),
        reader_(site.backend.options.max_request_bytes) {}
  ~Connection() override { open_.erase(place_); }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  void Start(boost::asio::ssl::context* tls) {
    if (tls == nullptr) return Read();
    tls_.emplace(socket_, *tls).async_handshake(Tls::server, Then(&Connection::OnHandshake));
  }

  void Respond(HttpResponse response) override {
    response_ = std::move(response);
    boost::asio::post(executor_, [self = std::move(serving_)] { self->Write(); });
  }

  // Since when it has been the client's turn; Clock::time_point::max() if it is not.
  Clock::time_point waiting_since() const {
    return state_ == State::kServing || !socket_.is_open() ? Clock::time_point::max() : since_;
  }
  bool idle() { return state_ == State::kReading && reader_.request().method.empty(); }

  void Close() {
    if (state_ == State::kServing && call != nullptr) call->Cancel();
    Failure ignored;
    socket_.close(ignored);
  }

 private:
  using Failure = boost::system::error_code;
  using Tls = boost::asio::ssl::stream<Socket&>;

  // kLingering discards what the client still sends, lest a reset destroy the last response.
  enum class State : uint8_t { kReading, kServing, kWriting, kLingering };

  // One type for all handlers keeps Asio's templates few.
  struct Handler {
    void operator()(Failure failure, size_t count = 0) const { ((*self).*method)(failure, count); }

    std::shared_ptr<Connection> self;
    void (Connection::*method)(Failure, size_t);
  };
  Handler Then(void (Connection::*method)(Failure, size_t)) { return {shared_from_this(), method}; }

  void Enter(State state) {
    state_ = state;
    since_ = Clock::now();
  }

  void OnHandshake(Failure failure, size_t /*count*/) {
    if (failure) return Close();
    Read();
  }

  // A read is under way even while a call runs: that is how a departed client is noticed.
  void Read() {
    if (reading_) return;
    const std::span<char> space = discarding_ ? std::span<char>(discarded_) : reader_.Space();
    if (space.empty()) return;
    reading_ = true;
    const boost::asio::mutable_buffer buffer(space.data(), space.size());
    if (tls_) {
      tls_->async_read_some(buffer, Then(&Connection::OnRead));
    } else {
      socket_.async_read_some(buffer, Then(&Connection::OnRead));
    }
  }

  void OnRead(Failure failure, size_t count) {
    reading_ = false;
    if (failure) {
      if (state_ != State::kWriting) Close();
      return;
    }
    if (!discarding_) reader_.Received(count);
    if (state_ == State::kReading) return Parse();
    Read();
  }

  void Parse() {
    StatusOr<RequestReader::Progress> progress = reader_.Parse();
    if (progress.ok() && *progress == RequestReader::Progress::kComplete) return Serve();
    if (const Status status = progress.ok() ? ChargeUpload() : progress.status(); !status.ok()) {
      return Refuse(status);
    }
    if (*progress == RequestReader::Progress::kInBody &&
        std::exchange(reader_.request().expects_continue, false)) {
      return Send("HTTP/1.1 100 Continue\r\n\r\n", &Connection::OnContinued);
    }
    Read();
  }

  Status ChargeUpload() {
    const int64_t more = std::ssize(reader_.request().body) - upload_.bytes();
    if (more <= 0) return OkStatus();
    if (upload_.TryGrow(site_.uploads, more)) return site_.backend.memory.Take(more, held_);
    return Error(absl::StatusCode::kUnavailable, "too many uploads at once; retry with backoff");
  }

  void EndUpload() {
    request = reader_.Take();
    upload_.Clear();
    held_.Clear();
    Enter(State::kServing);
  }

  void Serve() {
    EndUpload();
    serving_ = shared_from_this();
    site_.routes(*this);
    Read();
  }

  void Refuse(const Status& status) {
    EndUpload();
    request.keep_alive = false;
    response_ = absl::IsResourceExhausted(status)
                    ? TooLargeResponse(Message(status), ProtocolOf(request))
                    : ErrorResponse(status, ProtocolOf(request));
    Write();
  }

  void Write() {
    discarding_ = !request.keep_alive || !site_.keep_alive || Clock::now() > expiry_;
    std::string head = fmt::format(
        "HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\n{}{}{}\r\n", response_.status,
        std::string(obsolete_reason(boost::beast::http::int_to_status(response_.status))),
        response_.content_type, response_.body.size(), response_.headers,
        site_.backend.options.cors ? "Access-Control-Allow-Origin: *\r\n" : "",
        discarding_ ? "Connection: close\r\n" : "");
    if (request.method == "HEAD") response_.body.clear();
    std::exchange(request, {});  // Unlike an assignment, this frees the body.
    Send(std::move(head), &Connection::OnWritten);
  }

  void Send(std::string head, void (Connection::*then)(Failure, size_t)) {
    Enter(State::kWriting);
    head_ = std::move(head);
    const std::array<boost::asio::const_buffer, 2> parts = {boost::asio::buffer(head_),
                                                            boost::asio::buffer(response_.body)};
    if (tls_) {
      async_write(*tls_, parts, Then(then));
    } else {
      async_write(socket_, parts, AtOnce, Then(then));
    }
  }

  // By default Asio writes 64 kB at a time.
  static size_t AtOnce(const Failure& failure, size_t /*written*/) { return failure ? 0 : 1 << 30; }

  void OnContinued(Failure failure, size_t /*count*/) {
    if (failure) return Close();
    state_ = State::kReading;
    Parse();
  }

  void OnWritten(Failure failure, size_t /*count*/) {
    std::exchange(response_, {});
    call.reset();
    if (failure) return Close();
    if (!discarding_) {
      Enter(State::kReading);
      return Parse();
    }
    Enter(State::kLingering);
    socket_.shutdown(Socket::shutdown_send, failure);
    Read();
  }

  Clock::time_point Expiry() const {
    const double age = site_.backend.options.max_connection_age_seconds;
    return age > 0 ? Clock::now() + FromSeconds(age) : Clock::time_point::max();
  }

  HttpSite& site_;
  List& open_;
  const List::iterator place_;
  Socket socket_;
  const Executor executor_;
  std::optional<Tls> tls_;
  const Clock::time_point expiry_ = Expiry();

  State state_ = State::kReading;
  Clock::time_point since_ = Clock::now();
  RequestReader reader_;
  bool reading_ = false;
  bool discarding_ = false;
  std::array<char, 4096> discarded_{};
  Lease upload_;
  Lease held_;
  std::shared_ptr<Connection> serving_;  // Keeps it alive until Respond.
  HttpResponse response_;
  std::string head_;
};

}  // namespace tflserve::server
