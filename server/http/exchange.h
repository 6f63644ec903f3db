// Requests and responses, as our routes handle them.
#pragma once

#include "core/errors.h"
#include "server-http.h"

namespace dlc {

using Request = server_http_req;
using Response = server_http_res_ptr;
using Handler = server_http_context::handler_t;

// A handler that owns its request, so that it may rewrite it, and that may throw an HttpError.
using Step = std::function<Response(Request &)>;

constexpr const char * attributes_header = "X-Amzn-SageMaker-Custom-Attributes";

// Trimmed, and empty where absent.
std::string header(const Request & request, std::string_view name);

void erase_header(Request & request, std::string_view name);

Response json_response(std::string body, int status = 200);
std::string error_body(int status, const std::string & message);
Response error_response(const HttpError & error);

// Turns whatever `step` throws into an error response.
Response answer(const Step & step, Request & request);

// Keeps `resource` alive until `response` has been sent, which for a stream is long after its handler returned.
Response holding(std::shared_ptr<void> resource, Response response);

// One page of `{"<key>": [...]}`, by the parameters `limit` and `next_page_token`. `items` maps names to JSON.
Response page_of(const char * key, const std::map<std::string, std::string> & items, const Request & request);

// A name that the caller gave to a model or an adapter.
void check_name(const char * field, const std::string & name);

} // namespace dlc
