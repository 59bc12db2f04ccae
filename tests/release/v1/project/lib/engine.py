need = 1
