// llama-server's own options, gathered from flags and from three families of variables.
#pragma once

#include "settings.h"

#include <vector>

namespace dlc {

struct Option {
    enum Kind { presence, toggle, integer, string, pair };

    Kind kind;
    std::vector<std::string> flags;
    std::vector<std::string> negated_flags;
    std::string variable; // empty where llama-server reads none
};

// Flags beat SM_LLAMACPP_*, which beats SM_LLAMA_CPP_*, which beats llama-server's own variables.
class Options {
public:
    Options(std::vector<Option> catalogue, const std::vector<std::string> & arguments, const Environment & environment);

    // An option is named by any of its flags. A switch's value is "true" or "false".
    bool has(const std::string & flag) const { return value(flag).has_value(); }
    std::optional<std::string> value(const std::string & flag) const;
    std::optional<int> positive(const std::string & flag) const;

    void set(const std::string & flag, const std::string & value);

    // What llama-server is to be started with. Variables stay variables: a router logs its children's flags.
    std::vector<std::string> arguments() const;
    Environment variables() const;
    const std::vector<std::string> & consumed_variables() const { return consumed_; }

private:
    struct Match {
        size_t index;
        bool negated;
    };
    struct Choice {
        size_t index;
        std::vector<std::string> values;
        bool from_flag;
    };

    std::optional<Match> by_flag(const std::string & flag) const;
    std::optional<Match> by_variable(const std::string & name) const;
    void read_own_variables(const Environment & environment);
    void read_prefixed_variables(const Environment & environment, const std::string & prefix);
    void read_flags(const std::vector<std::string> & arguments);
    void read_variable(Match match, const std::string & name, const std::string & value);
    void choose(Choice choice, const std::string & origin);

    std::vector<Option> catalogue_;
    std::vector<Choice> choices_;
    std::vector<std::string> consumed_;
};

// Points into `arguments`, and ends in a null as main's does.
std::vector<char *> argv_of(std::vector<std::string> & arguments);

} // namespace dlc
