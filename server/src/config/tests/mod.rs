mod loading;
mod manual;
mod runtime;
