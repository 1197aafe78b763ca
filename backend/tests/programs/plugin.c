int constructed;

__attribute__((constructor)) void construct(void) { constructed = 1; }
