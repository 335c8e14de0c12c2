#include "primary/primary.h"

int main(int argc, char **argv)
{
    return primary_main(argc, argv, NULL);
}
