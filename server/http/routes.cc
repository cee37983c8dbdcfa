#include "server/http/routes.h"

#include <charconv>
#include <utility>

#include "server/api/rest.h"
#include "server/codec/json_writer.h"
#include "server/http/inference.h"
#include "server/metrics/exposition.h"

namespace tflserve::server {
namespace {

std::string_view PathOf(const HttpRequest& request) {
  return std::string_view(request.target).substr(0, request.target.find('?'));
}

bool IsRead(const HttpRequest& request) {
  return request.method == "GET" || request.method == "HEAD";
}

bool Consume(std::string_view& path, std::string_view prefix) {
  if (!path.starts_with(prefix)) return false;
  path.remove_prefix(prefix.size());
  return true;
}

// Takes the text up to the next slash, and undoes its percent-encoding.
std::string TakeSegment(std::string_view& path) {
  std::string segment;
  while (!path.empty() && path[0] != '/') {
    uint8_t byte = 0;
    const bool encoded =
        path[0] == '%' && path.size() >= 3 &&
        std::from_chars(&path[1], path.data() + 3, byte, 16).ptr == path.data() + 3;
    segment += encoded ? static_cast<char>(byte) : path[0];
    path.remove_prefix(encoded ? 3 : 1);
  }
  return segment;
}

// NAME, NAME/versions/NUMBER or NAME/labels/LABEL
StatusOr<ModelChoice> TakeModel(std::string_view& path) {
  ModelChoice choice{.name = TakeSegment(path)};
  if (Consume(path, "/versions/")) {
    RETURN_IF_ERROR(choice.SetVersion(TakeSegment(path)));
  } else if (Consume(path, "/labels/")) {
    choice.label = TakeSegment(path);
  }
  return choice;
}

HttpResponse Verdict(const char* key, bool value, const std::string* name = nullptr) {
  JsonWriter json;
  json.Object([&] {
    if (name != nullptr) json.Key("name").String(*name);
    json.Key(key).Bool(value);
  });
  return {.status = value ? 200 : 400, .body = json.Take()};
}

// Routes one request.
class Router {
 public:
  Router(Backend& backend, Exchange& exchange)
      : backend_(backend), exchange_(exchange), path_(PathOf(exchange.request)) {}

  // Says whether the path was a probe's.
  bool RouteProbe(std::string_view metrics_path) {
    if (path_ == "/v2/health/live") {
      Get([] { return Verdict("live", true); });
    } else if (path_ == "/v2/health/ready") {
      Get([&] { return Verdict("ready", backend_.ready); });
    } else if (path_ == "/metrics" || path_ == "/monitoring/prometheus/metrics" ||
               (path_ == metrics_path && !metrics_path.empty())) {
      Get([&] {
        return HttpResponse{.body = ScrapeMetrics(backend_),
                            .content_type = "text/plain; version=0.0.4; charset=utf-8"};
      });
    } else {
      return false;
    }
    return true;
  }

  void RouteApi() {
    if (backend_.options.cors && exchange_.request.method == "OPTIONS") {
      return exchange_.Respond({.headers = "Access-Control-Allow-Methods: GET, POST\r\n"
                                           "Access-Control-Allow-Headers: *, Authorization\r\n"});
    }
    if (const Status status = backend_.Authorize(exchange_.request.authorization); !status.ok()) {
      return Fail(status);
    }
    if (Consume(path_, "/v1/models/")) return RouteServing();
    if (path_ == "/v2" || path_ == "/v2/") return GetJson([] { return ServerMetadataJson(); });
    if (path_ == "/v2/models/stats") return GetJson(ModelStatisticsJson, {});
    if (Consume(path_, "/v2/models/")) return RouteInference();
    if (path_ == "/v2/repository/index") {
      return Post([&] { exchange_.Respond(Json(RepositoryIndexJson(backend_, body()))); });
    }
    if (path_.starts_with("/v2/repository/models/")) {
      return Fail(Error(absl::StatusCode::kUnavailable,
                        "models are loaded and unloaded by changing the files or the config"));
    }
    NoSuchPath();
  }

  void NoSuchPath() {
    const std::string_view path = PathOf(exchange_.request);
    exchange_.Respond(ErrorResponse(path.starts_with("/v1/") ? 400 : 404,
                                    fmt::format("there is nothing at {}", Quoted(path))));
  }

 private:
  using Describe = StatusOr<std::string> (*)(Backend&, const ModelChoice&);

  void RouteServing() {
    std::string_view verb;
    for (const std::string_view known : {":predict", ":classify", ":regress"}) {
      if (path_.ends_with(known)) verb = known;
    }
    path_.remove_suffix(verb.size());
    const StatusOr<ModelChoice> model = TakeModel(path_);
    if (!model.ok()) return Fail(model.status());
    if (verb.empty() && path_.empty()) return GetJson(ServingStatusJson, *model);
    if (verb.empty() && path_ == "/metadata") return GetJson(ServingMetadataJson, *model);
    if (!path_.empty()) return NoSuchPath();
    if (verb != ":predict") return Fail(Unsupported("only :predict is supported"));
    Post([&] { StartInference(backend_, exchange_, *model); });
  }

  void RouteInference() {
    const StatusOr<ModelChoice> model = TakeModel(path_);
    if (!model.ok()) return Fail(model.status());
    if (path_ == "/infer") return Post([&] { StartInference(backend_, exchange_, *model); });
    if (path_.empty()) return GetJson(ModelMetadataJson, *model);
    if (path_ == "/config") return GetJson(ModelConfigJson, *model);
    if (path_ == "/stats") return GetJson(ModelStatisticsJson, *model);
    if (path_ != "/ready") return NoSuchPath();
    Get([&] {
      const bool ready = backend_.catalog.Choose(*model, Protocol::kOpenInference).ok();
      return Verdict("ready", ready, &model->name);
    });
  }

  std::string_view body() const { return exchange_.request.body; }

  HttpResponse Json(StatusOr<std::string> json) const {
    if (!json.ok()) return ErrorResponse(json.status(), ProtocolOf(exchange_.request));
    return {.body = *std::move(json)};
  }
  void Fail(const Status& status) { exchange_.Respond(Json(status)); }

  void Get(absl::FunctionRef<HttpResponse()> answer) {
    exchange_.Respond(IsRead(exchange_.request) ? answer() : WrongMethod("GET"));
  }
  void GetJson(absl::FunctionRef<StatusOr<std::string>()> answer) {
    Get([&] { return Json(answer()); });
  }
  void GetJson(Describe describe, const ModelChoice& model) {
    GetJson([&] { return describe(backend_, model); });
  }
  void Post(absl::FunctionRef<void()> start) {
    if (exchange_.request.method != "POST") return exchange_.Respond(WrongMethod("POST"));
    start();
  }

  HttpResponse WrongMethod(std::string_view allowed) const {
    HttpResponse response = ErrorResponse(exchange_.request.target.starts_with("/v1/") ? 400 : 405,
                                          fmt::format("this path takes {}", allowed));
    response.headers = fmt::format("Allow: {}\r\n", allowed);
    return response;
  }

  Backend& backend_;
  Exchange& exchange_;
  std::string_view path_;  // What is left of it.
};

}  // namespace

Routes ProbeRoutes(Backend& backend, std::string metrics_path) {
  return [&backend, metrics_path = std::move(metrics_path)](Exchange& exchange) {
    if (Router router(backend, exchange); !router.RouteProbe(metrics_path)) router.NoSuchPath();
  };
}

Routes AllRoutes(Backend& backend, std::string metrics_path) {
  return [&backend, metrics_path = std::move(metrics_path)](Exchange& exchange) {
    if (Router router(backend, exchange); !router.RouteProbe(metrics_path)) router.RouteApi();
  };
}

}  // namespace tflserve::server
