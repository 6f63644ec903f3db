#include <cstring>

int llama_server(int argc, char ** argv);

int main(int argc, char ** argv) {
    const int skip = argc > 1 && std::strcmp(argv[1], "serve") == 0;
    return llama_server(argc - skip, argv + skip);
}
