format: refcoco
