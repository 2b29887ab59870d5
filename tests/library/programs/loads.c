/* loads LIBRARY FLAGS FUNCTION...: prints what each function of the library returns. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **words)
{
    void *library = count > 2 ? dlopen(words[1], atoi(words[2])) : NULL;
    if (!library)
        return printf("%s\n", dlerror()), 1;
    for (int index = 3; index < count; index++)
        printf("%d\n", ((int (*)(void))dlsym(library, words[index]))());
    return 0;
}
