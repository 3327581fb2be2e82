def improve(*a):
    raise NotImplementedError
