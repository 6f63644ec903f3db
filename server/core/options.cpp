#include "options.h"

#include "errors.h"

#include <algorithm>
#include <limits>

namespace dlc {
namespace {

const std::string own_prefix = "LLAMA_ARG_";

bool contains(const std::vector<std::string> & words, const std::string & word) {
    return std::ranges::find(words, word) != words.end();
}

bool is_switch(const Option & option) { return option.kind == Option::presence || option.kind == Option::toggle; }

std::string flag_for(std::string_view name) {
    std::string flag = "--" + text::lower(name);
    std::ranges::replace(flag, '_', '-');
    return flag;
}

std::string name_for(std::string_view flag) {
    std::string name;
    for (const unsigned char letter : flag.substr(2)) name += letter == '-' ? '_' : std::toupper(letter);
    return name;
}

std::vector<std::string> long_flags(const std::vector<Option> & catalogue) {
    std::vector<std::string> found;
    for (const auto & option : catalogue)
        for (const auto * flags : {&option.flags, &option.negated_flags})
            for (const auto & flag : *flags)
                if (flag.starts_with("--")) found.push_back(flag);
    return found;
}

} // namespace

Options::Options(std::vector<Option> catalogue, const std::vector<std::string> & arguments,
                 const Environment & environment)
    : catalogue_(std::move(catalogue)) {
    read_own_variables(environment);
    read_prefixed_variables(environment, "SM_LLAMA_CPP_");
    read_prefixed_variables(environment, "SM_LLAMACPP_");
    read_flags(arguments);
}

std::optional<Options::Match> Options::by_flag(const std::string & flag) const {
    for (size_t index = 0; index < catalogue_.size(); index++) {
        if (contains(catalogue_[index].flags, flag)) return Match{index, false};
        if (contains(catalogue_[index].negated_flags, flag)) return Match{index, true};
    }
    return std::nullopt;
}

std::optional<Options::Match> Options::by_variable(const std::string & name) const {
    std::optional<Match> negation;
    for (size_t index = 0; index < catalogue_.size(); index++) {
        const Option & option = catalogue_[index];
        if (option.variable.empty()) continue;
        if (option.variable == name) return Match{index, false};
        if (option.kind == Option::toggle && option.variable.starts_with(own_prefix) &&
            name == own_prefix + "NO_" + option.variable.substr(own_prefix.size()))
            negation = Match{index, true};
    }
    return negation;
}

void Options::read_own_variables(const Environment & environment) {
    for (const auto & [name, value] : environment) {
        if (const auto match = by_variable(name)) {
            read_variable(*match, name, value);
        } else if (name.starts_with(own_prefix)) {
            std::vector<std::string> names;
            for (const auto & option : catalogue_) names.push_back(option.variable);
            // A flag's variable is often not named after it: --parallel has LLAMA_ARG_N_PARALLEL.
            const auto flag = by_flag(flag_for(name.substr(own_prefix.size())));
            std::string meant = flag ? catalogue_[flag->index].variable : text::nearest(name, names);
            if (meant.empty()) meant = "SM_LLAMACPP_" + name.substr(own_prefix.size());
            throw bad_input(name, " is not a setting. Did you mean ", meant, "?");
        }
    }
}

void Options::read_prefixed_variables(const Environment & environment, const std::string & prefix) {
    for (const auto & [name, value] : environment) {
        if (!name.starts_with(prefix) || name == prefix + "MODEL_DIR") continue;
        const std::string rest = name.substr(prefix.size());
        auto match = by_flag(flag_for(rest));
        if (!match) match = by_variable(own_prefix + rest);
        if (const auto opposite = by_flag(flag_for("NO_" + rest)); !match && opposite)
            match = Match{opposite->index, !opposite->negated};
        if (!match) {
            auto flags = long_flags(catalogue_);
            flags.emplace_back("--model-dir");
            const std::string meant = name_for(text::nearest(flag_for(rest), flags));
            throw bad_input(name, " is not a setting. Did you mean ", prefix, meant, "?");
        }
        read_variable(*match, name, value);
    }
}

void Options::read_variable(Match match, const std::string & name, const std::string & value) {
    consumed_.push_back(name);
    const Option & option = catalogue_[match.index];
    const bool blank = text::trim(value).empty();
    if (is_switch(option)) {
        // An empty variable is a bare flag in Hugging Face's image and in AWS's.
        const auto on = blank ? true : text::to_switch(value);
        if (!on) throw bad_input(name, " is '", value, "'. Give true or false.");
        choose({match.index, {*on != match.negated ? "true" : "false"}, false}, name);
    } else if (option.kind == Option::pair) {
        const auto parts = text::split(value, " ");
        if (parts.size() != 2) throw bad_input(name, " takes two values, with a space between them.");
        choose({match.index, {parts.begin(), parts.end()}, false}, name);
    } else if (!blank) {
        choose({match.index, {value}, false}, name);
    }
}

void Options::read_flags(const std::vector<std::string> & arguments) {
    for (auto next = arguments.begin(); next != arguments.end();) {
        std::string flag = *next++;
        std::vector<std::string> values;
        if (flag.starts_with("--")) {
            if (const size_t equals = flag.find('='); equals != flag.npos) {
                values.push_back(flag.substr(equals + 1));
                flag.resize(equals);
            }
            std::ranges::replace(flag, '_', '-');
        }
        const auto match = by_flag(flag);
        if (!match && !flag.starts_with('-'))
            throw bad_input("'", flag, "' is not a command. Give serve, healthcheck or llama-server's flags.");
        if (!match)
            throw bad_input(flag, " is not a flag. Did you mean ", text::nearest(flag, long_flags(catalogue_)), "?");

        const Option & option = catalogue_[match->index];
        if (is_switch(option)) {
            const auto on = values.empty() ? true : text::to_switch(values[0]);
            if (!on) throw bad_input(flag, " is '", values[0], "'. Give true or false.");
            values = {*on != match->negated ? "true" : "false"};
        }
        while (values.size() < (option.kind == Option::pair ? 2 : 1)) {
            if (next == arguments.end()) throw bad_input(flag, " needs a value.");
            values.push_back(*next++);
        }
        choose({match->index, values, true}, flag);
    }
}

void Options::choose(Choice choice, const std::string & origin) {
    const Option & option = catalogue_[choice.index];
    if (option.kind == Option::integer) {
        const auto number = text::to_integer(choice.values[0]);
        if (!number || *number < std::numeric_limits<int>::min() || *number > std::numeric_limits<int>::max())
            throw bad_input(origin, " is '", choice.values[0], "'. Give a whole number.");
    }
    // A repeated flag may add to a list, such as --lora. All else is replaced.
    std::erase_if(choices_, [&](const Choice & earlier) {
        return earlier.index == choice.index && !(earlier.from_flag && choice.from_flag && !is_switch(option));
    });
    choices_.push_back(std::move(choice));
}

std::optional<std::string> Options::value(const std::string & flag) const {
    const auto match = by_flag(flag);
    for (auto choice = choices_.rbegin(); match && choice != choices_.rend(); ++choice)
        if (choice->index == match->index) return choice->values[0];
    return std::nullopt;
}

std::optional<int> Options::positive(const std::string & flag) const {
    const int64_t number = text::to_integer(value(flag).value_or("")).value_or(0);
    return number > 0 ? std::optional<int>(number) : std::nullopt;
}

void Options::set(const std::string & flag, const std::string & value) {
    const auto match = by_flag(flag);
    if (!match) throw std::logic_error("This llama.cpp has no " + flag);
    choose({match->index, {value}, false}, flag);
}

std::vector<std::string> Options::arguments() const {
    std::vector<std::string> arguments;
    for (const auto & [index, values, from_flag] : choices_) {
        const Option & option = catalogue_[index];
        if (!from_flag && !option.variable.empty()) continue;
        const auto & flags = is_switch(option) && values[0] == "false" ? option.negated_flags : option.flags;
        if (!flags.empty()) arguments.push_back(flags.back());
        if (!is_switch(option)) arguments.insert(arguments.end(), values.begin(), values.end());
    }
    return arguments;
}

Environment Options::variables() const {
    Environment variables;
    for (const auto & [index, values, from_flag] : choices_)
        if (!from_flag && !catalogue_[index].variable.empty()) variables[catalogue_[index].variable] = values[0];
    return variables;
}

std::vector<char *> argv_of(std::vector<std::string> & arguments) {
    std::vector<char *> argv;
    for (auto & argument : arguments) argv.push_back(argument.data());
    argv.push_back(nullptr);
    return argv;
}

} // namespace dlc
