#include "rx-sink/rx.h"

int main(int argc, char **argv)
{
    return stage_main(&rx_stage, argc, argv);
}
